"""lm-evaluation-harness's `--log_samples`."""

from typing import Any

from mwp_harness._base.errors import UserError
from mwp_harness._base.records import InputRecord
from mwp_harness.scoring.replies.formats import ReplyFormat, compile_path


def _get_replies(record: InputRecord) -> Any:
    if isinstance(compile_path("resps[0][0]")(record.raw_fields), list):
        raise UserError(
            f"{record.location}: a log of log-likelihoods, which has no replies. "
            "Run a task whose output_type is generate_until."
        )
    return record.fields["resps"]


def _is_duplicate(record: InputRecord, first_filters: dict[Any, Any]) -> bool:
    """The same replies are logged once per filter. Older versions do not name the filter."""
    key = hash(repr((record.fields["doc_id"], record.fields["resps"])))
    filter_name = record.fields.get("filter") or record.location
    return bool(first_filters.setdefault(key, filter_name) != filter_name)


FORMAT = ReplyFormat(
    keys={"doc_id", "resps"},
    shape="type(resps) == 'array'",
    paths={
        "id": "doc_id",
        "question": "doc",
        "prompt": "arguments.gen_args_0.arg_0 || arguments[0][0]",
        "reply": _get_replies,
    },
    is_duplicate=_is_duplicate,
)
