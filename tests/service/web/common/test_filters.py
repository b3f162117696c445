"""Template filters."""

from onnxgate.web.common.filters import message_html


def test_a_message_gains_no_markup_but_code():
    assert message_html("<b> `<i>` `&") == "&lt;b&gt; <code>&lt;i&gt;</code> `&amp;"
