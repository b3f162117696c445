"""Template filters."""

from onnxgate.web.common.filters import message_html


def test_a_message_gains_no_markup_but_code():
    assert message_html("<b> `<i>` `&") == "&lt;b&gt; <code>&lt;i&gt;</code> `&amp;"


def test_a_backtick_inside_a_name_stays():
    assert message_html("`O`Brien`, `x`.") == "<code>O`Brien</code>, <code>x</code>."
