"""The output of Gemini's batches, from its own API or from Vertex AI."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"response"},
    shape="response.candidates || response.promptFeedback || response.modelVersion"
    " || response.usageMetadata || (request.contents && !response)",
    paths={"prompt": "request.contents", "reply": "response.candidates"},
)
