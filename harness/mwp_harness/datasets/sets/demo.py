"""The demo set: Chinese word problems generated from a seed. No person wrote or checked them."""

from pathlib import Path
from random import Random

from mwp_harness.datasets.spec import DataProtocol, DatasetSpec, Splits
from mwp_harness.expressions.parsing import parse_infix
from mwp_harness.expressions.values import evaluate
from mwp_harness.problems.chinese import split_characters
from mwp_harness.problems.example import Example
from mwp_harness.problems.languages import CHINESE
from mwp_harness.problems.quantities import parse_raw_chinese

# {a} is large, {b} and {c} are medium, {d} and {e} small; {p} is a percentage, {f} a fraction.
_STORIES = [
    ("{who}有{a}{unit}{thing}，又买来{b}{unit}，现在一共有多少{unit}？", "{a}+{b}"),
    ("{place}原有{a}{unit}{thing}，送出{b}{unit}，还剩多少{unit}？", "{a}-{b}"),
    ("{who}用掉{b}{unit}{thing}，原来有{a}{unit}，还剩多少{unit}？", "{a}-{b}"),
    ("每箱装{b}{unit}{thing}，{d}箱一共装多少{unit}？", "{b}*{d}"),
    ("{who}把{a}{unit}{thing}平均分给{d}个小组，每组分到多少{unit}？", "{a}/{d}"),
    ("{place}有{a}{unit}{thing}，卖出了{f}，卖出多少{unit}？", "{a}*{f}"),
    ("一批{thing}原价{a}元，降价{p}后是多少元？", "{a}*(1-{p})"),
    ("{place}去年运来{a}{unit}{thing}，今年增加了{p}，今年运来多少{unit}？", "{a}*(1+{p})"),
    ("{who}拿走一批{thing}的{f}后还剩{b}{unit}，这批原有多少{unit}？", "{b}/(1-{f})"),
    ("{place}有{d}箱{thing}，每箱{b}{unit}，另有散装的{c}{unit}，共有多少{unit}？", "{d}*{b}+{c}"),
    ("{who}有{a}{unit}{thing}，留下{b}{unit}，其余分给{d}人，每人几{unit}？", "({a}-{b})/{d}"),
    ("{who}买{d}{unit}{thing}花了{b}元，照这样买{e}{unit}要多少元？", "{b}/{d}*{e}"),
    (
        "{place}上午运来{d}箱{thing}，每箱{b}{unit}，下午运来{e}箱，每箱{c}{unit}，共运来多少？",
        "{d}*{b}+{e}*{c}",
    ),
    (
        "{place}要做{a}{unit}{thing}，已做{d}天，每天{b}{unit}，剩下的{e}天做完，每天做多少？",
        "({a}-{d}*{b})/{e}",
    ),
    (
        "{who}买大号{thing}{d}{unit}，每{unit}{b}元，小号{e}{unit}，每{unit}{c}元，平均单价是多少？",
        "({d}*{b}+{e}*{c})/({d}+{e})",
    ),
]
_TEST_ONLY = [
    ("{who}有{a}{unit}{thing}，又买来{b}{unit}，送出{c}{unit}，还剩多少{unit}？", "{a}+{b}-{c}"),
    ("每箱装{b}{unit}{thing}，{d}箱平均分给{e}个小组，每组分到多少{unit}？", "{b}*{d}/{e}"),
]
# Under `steps`, only the order of a story's steps tells its equation, and many orders are new.
_STEPS = [
    ("又买来{n}{{unit}}", "({so_far}+{n})"),
    ("送出{n}{{unit}}", "({so_far}-{n})"),
    ("变成原来的{n}倍", "{so_far}*{n}"),
    ("平均分成{n}份，留下一份", "{so_far}/{n}"),
]
_PEOPLE = ["哥哥", "姐姐", "老师", "班长", "店主", "爷爷", "奶奶", "队长"]
_LOCATIONS = ["商店", "学校", "仓库", "工厂", "超市", "集市"]
_THINGS = ["个篮球", "本画册", "支钢笔", "把雨伞", "张贴纸", "顶草帽", "块积木", "盏灯笼"]


def _read_splits(directory: Path, protocol: str, fold: int | None) -> Splits:
    random = Random(0)
    if protocol == "steps":
        train, valid, test = (
            generate_examples(
                name, count, random, [_sample_step_story(random) for _ in range(count)]
            )
            for name, count in (("train", 900), ("valid", 100), ("test", 200))
        )
        return train, valid, test
    train, valid = generate_examples("train", 900, random), generate_examples("valid", 100, random)
    test = generate_examples("test", 180, random) + generate_examples(
        "unseen", 20, random, _TEST_ONLY
    )
    return train, valid, test


def _sample_step_story(random: Random) -> tuple[str, str]:
    clauses, equation = ["{who}有{a}{unit}{thing}"], "{a}"
    for number in ("{b}", "{e}", "{c}", "{d}")[: 1 + int(4 * random.random())]:
        clause, step = _STEPS[int(len(_STEPS) * random.random())]
        clauses.append(clause.format(n=number))
        equation = step.format(so_far=equation, n=number)
    return "，然后".join(clauses) + "，现在有多少{unit}？", equation


def generate_examples(
    name: str, count: int, random: Random, stories: list[tuple[str, str]] = _STORIES
) -> list[Example]:
    """Generate `count` examples from `stories`, in rotation. `name` is part of their ids."""

    def sample_item(options: list[str]) -> str:
        return options[int(random.random() * len(options))]  # stable across Python versions

    def sample_number(low: int, high: int, step: int = 1) -> str:
        return str(low + step * int(random.random() * ((high - low) // step + 1)))

    examples = []
    for index in range(count):
        text, equation = stories[index % len(stories)]
        unit_and_thing = sample_item(_THINGS)
        values = {
            "who": sample_item(_PEOPLE),
            "place": sample_item(_LOCATIONS),
            "unit": unit_and_thing[0],
            "thing": unit_and_thing[1:],
            "a": sample_number(300, 9999),
            "b": sample_number(13, 49),
            "c": sample_number(50, 99),
            "d": sample_number(2, 6),
            "e": sample_number(7, 12),
            "p": sample_number(5, 45, 5) + "%",
            "f": f"({sample_number(1, 3)}/{sample_number(4, 9)})",
        }
        equation = equation.format_map(values)
        problem = parse_raw_chinese(
            f"generated-{name}-{index}", text.format_map(values), split_characters
        )
        answer = str(evaluate(parse_infix(equation)))
        examples.append(Example(problem, f"x={equation}", (answer,)))
    return examples


SPEC = DatasetSpec(
    name="demo",
    title="Demo (generated)",
    language=CHINESE,
    credit="Generated by this project's templates",
    licence="MIT",
    citation="",
    read=_read_splits,
    protocols={"standard": DataProtocol(), "steps": DataProtocol()},
)
