import pytest


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["edit", "a.onnx", "--standardize"], "Give -o"),
        (
            ["edit", "a.onnx", "--standardize", "-o", "b.onnx", "--publish", "x"],
            "only to a version",
        ),
        (["edit", "ocr:1", "--standardize", "-o", "b.onnx"], "only to a file"),
        (["inspect", "a.onnx", "--target", "tritn"], "Did you mean `triton`"),
        (["check"], "either a version or --all"),
        (["check", "--all", "--runtime", "old"], "only to --dry-run"),
        (["check", "ocr:1", "--dry-run", "--publish", "live"], "without --dry-run"),
        (["inspect", "a.onnx"], "There is no file `a.onnx`"),
    ],
)
def test_wrong_usage_is_named(cli, arguments, message):
    result = cli(*arguments)
    assert (result.returncode, message in result.stderr) == (2, True)
