"""Catch what the registry refuses."""

import pytest

from onnxgate import Problem


def refusal(call, *arguments, **options):
    with pytest.raises(Problem) as caught:
        call(*arguments, **options)
    return caught.value


def reasons(call, *arguments, **options):
    problem = refusal(call, *arguments, **options)
    assert problem.status == 409
    return [reason.code for reason in problem.reasons]
