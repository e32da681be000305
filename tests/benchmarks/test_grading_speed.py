import pytest
from sympy.core.cache import clear_cache

from mwp_harness.expressions.numerals import parse_numeral
from mwp_harness.expressions.parsing import parse_leaf
from mwp_harness.scoring.grading import answer_is_correct, grade
from support import write_gold, write_lines
from support.algebra import solve_with_sympy, to_sympy
from support.measuring import measure_mwp


@pytest.mark.parametrize(
    ("name", "with_sympy", "stride"), [("math23k", to_sympy, 1), ("cm17k", solve_with_sympy, 10)]
)
def test_grading(race, report, real, name, with_sympy, stride):
    examples = real(name).test
    sample = [example.tree for example in examples[::stride] if example.gold_values]
    verdicts = []

    def run_grader(grader):
        parse_leaf.cache_clear()
        parse_numeral.cache_clear()
        verdicts[:] = [grader(example.equation, example) for example in examples]

    def run_sympy():
        clear_cache()
        return [with_sympy(tree) for tree in sample]

    full_seconds, answer_seconds, sympy_seconds = race(
        lambda: run_grader(grade), lambda: run_grader(answer_is_correct), run_sympy
    )
    assert sum(verdicts) > 0.95 * len(examples)
    rate, sympy_rate = len(examples) / answer_seconds, len(sample) / sympy_seconds
    report(
        f"{name} answers a second",
        f"{rate:,.0f}; with equations {len(examples) / full_seconds:,.0f}",
    )
    report(f"{name} with sympy, parsing aside", f"{sympy_rate:,.0f}; ratio {rate / sympy_rate:.1f}")


def test_mwp_score(race, report, real, data_dir):
    write_gold("p.jsonl", real("math23k").test)
    write_lines(
        "g.jsonl",
        ({"id": e.problem.id, "prediction": e.listed_answers[0]} for e in real("gsm8k").test),
    )
    scoring, gsm8k, start = race(
        lambda: measure_mwp("score p.jsonl --dataset math23k --data-dir", data_dir),
        lambda: measure_mwp("score g.jsonl --dataset gsm8k --data-dir", data_dir),
        lambda: measure_mwp("--version"),
    )
    report("mwp score on Math23K", f"{scoring:.1f} s, of which {start:.1f} s start-up")
    report("mwp score on GSM8K", f"{gsm8k / scoring:.2f} times that")


def test_audit_scales(benchmark, report):
    def measure_audit(record_count):
        for split, count in (("train", record_count * 19 // 20), ("test", record_count // 20)):
            records = (
                {
                    "text": f"有{n}个，又买{count}个，共几个？",
                    "equation": f"{n}+{count}",
                    "answer": n + count,
                }
                for n in range(count)
            )
            write_lines(f"data-{record_count}/{split}.jsonl", records)
        return measure_mwp(f"audit ./data-{record_count}")

    small, large = benchmark.pedantic(lambda: (measure_audit(20_000), measure_audit(200_000)))
    for unit, small_value, large_value in zip(("s", "GB"), small, large, strict=True):
        report(
            f"audit of 200,000 records, {unit}",
            f"{large_value:.2f}; {large_value / small_value:.1f} times 20,000",
        )
