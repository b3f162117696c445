from functools import partial

import pytest

from tests.support.evaluation import judge_rows


@pytest.fixture
def judge(tmp_path):
    return partial(judge_rows, tmp_path)
