"""lighteval's details with flat columns. Some versions store each list as its `repr`."""

from mwp_harness._base.cells import parse_list_cell
from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"example", "full_prompt", "predictions"},
    shape="example || full_prompt",
    paths={
        "prompt": "example || full_prompt",
        "reply": lambda record: parse_list_cell(record.fields["predictions"]),
    },
)
