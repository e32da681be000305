"""The output of OpenAI's batches, for chat, completions or responses, and of vLLM's `run-batch`."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"custom_id"},
    shape="response.body || response.status_code || response.choices"
    " || (!response && (error || contains(keys(@), 'response')))",
    paths={
        "id": "custom_id",
        "reply": "response.body.choices || response.choices || response.body.output",
        "finish_reason": "response.body.incomplete_details.reason",
    },
)
