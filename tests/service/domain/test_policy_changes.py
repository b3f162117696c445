from onnxgate.domain.policy_changes import policy_changes


def test_each_change_is_named_by_its_path():
    old = {
        "approvals": {"production": 1},
        "checks": {"latency": {}, "size": {"max_bytes": 5}},
        "hooks": [{"python": "a"}, {"python": "b"}],
        "tolerances": {"y": {"slices": ["region"]}},
    }
    new = {
        "approvals": {"production": 0},
        "checks": {"latency": {"max_ms": 2.5}},
        "hooks": [{"python": "a", "severity": "warn"}],
        "tolerances": {"y": {"slices": ["region", "größe"]}},
        "aliases": {"staging": {}},
    }

    assert policy_changes(old, new) == [
        "approvals.production 1 → 0",
        "checks.latency.max_ms not set → 2.5",
        "checks.size.max_bytes 5 → not set",
        'hooks.0.severity not set → "warn"',
        'hooks.1.python "b" → not set',
        'tolerances.y.slices ["region"] → ["region", "größe"]',
        "aliases.staging not set → {}",
    ]
    assert policy_changes(new, new) == policy_changes({}, {}) == []
