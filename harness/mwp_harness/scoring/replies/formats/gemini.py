"""A response of Gemini's `generateContent`, with the problem's id or question added."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"candidates"},
    shape="candidates[?content.role || content.parts || finishReason]",
    paths={"reply": "candidates"},
)
