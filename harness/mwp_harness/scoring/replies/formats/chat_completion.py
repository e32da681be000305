"""A chat or text completion, with the problem's id or question added."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"choices"},
    shape="choices[?message || finish_reason || (text && index)] || (object && !choices)",
    paths={"reply": "choices"},
)
