"""A response of OpenAI's Responses API, with the problem's id or question added."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"object", "output"},
    shape="object == 'response'",
    paths={"reply": "output", "finish_reason": "incomplete_details.reason"},
)
