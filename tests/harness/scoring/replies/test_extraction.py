import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwp_harness import Example, extract_answer
from mwp_harness.problems.english import read_english
from mwp_harness.scoring.grading import grade
from mwp_harness.scoring.predictions import (
    evaluate_prediction,
    prediction_from_json,
    prediction_to_json,
)
from support import example


def grade_text(reply, *answers, text="求解", equation=""):
    gold = (
        example(text, equation, *answers)
        if not text.isascii()
        else Example(read_english("1", text), equation, answers)
    )
    return grade(extract_answer(reply, gold.problem), gold)


CORRECT = [
    ("6 4", "方程：x+y=10\n方程：x-y=2\n答案：6，4"),
    ("6 4", r"\boxed{6} and \boxed{4}"),
    ("6 4", "x+y=10，2x-y=8\n答案：x=6，y=4"),
    ("6 4", r"$x = \boxed{6}$, $y = \boxed{4}$"),
    ("6 4", r"\boxed{x_1=6, x_2=4}"),
    ("6 4", r"\boxed{\begin{cases}x=6\\y=4\end{cases}}"),
    ("6 4", r"\boxed{(6, 4)}"),
    ("6 4", "答：甲有6个，乙有4个。"),
    ("6 4", "The answers are 6 or 4."),
    ("6 4", "解得 x=6，y=4"),
    ("5 -5", r"\boxed{\pm 5}"),
    ("25", "方程：5²\n答案：25"),
    ("6.28", "方程：2π\n答案：6.28"),
    ("6.28319", r"\boxed{2\pi}"),
    ("0.75", r"\boxed{\frac34}"),
    ("0.75", r"\boxed{\dfrac{3}{4}}"),
    ("0.75", "The answer is 3/4 or 75%."),
    ("0.75", "答案是3:4"),
    ("3.25", "Answer: 3 1/4"),
    ("3.25", "答：3又1/4米"),
    ("3.25", r"\boxed{3\frac{1}{4}}"),
    ("3.25", "Answer: 3¼ cups"),
    ("4.47214", r"\boxed{2\sqrt{5}}"),
    ("4.47214", "答案：2√5"),
    ("23400", r"\boxed{23\,400}"),
    ("23400", r"\boxed{\$23{,}400}"),
    ("23400", r"\boxed{2.34 \times 10^{4}}"),
    ("3000000", "The answer is 3 million."),
    ("-6", "The answer is -$6."),
    ("-6", "The answer is –6."),
    ("-5", "气温是-5度"),
    ("18", "The answer is $18 for 2 days."),
    ("18", "The answer is 18, and 2 are left over."),
    ("18", "The answer is 18 (2 days of 9)."),
    ("18", "**Final Answer:**\n\n**18** eggs"),
    ("18", "#### 18\nThat took 2 steps."),
    ("18", "#### 1. Count\nThere are 9 twice, so 18"),
    ("18", "<answer>18</answer> 3"),
    ("18", "Answer: eighteen"),
    ("18", "A: She has 9 red and 9 blue. That makes 18."),
    ("72", "The answer is 72. Check: 72 - 24 = 48."),
    ("14", "The answer is:\n\n3 + 4 = 7\n7 * 2 = 14"),
    ("6 4", "Answer:\nx = 6\ny = 4"),
    ("7", "To answer the question, note that there are 3 figs and 4 more, so 7."),
    ("7", "Let us find the answer\n3 and 4 make 7."),
    ("7", "### Answer\n7 figs, in 2 bags"),
    ("7", "The answer to this question is 7, from 2 steps."),
    ("7", "Answer:\n1. Take 3.\n2. Add 4, to get 7."),
    ("7", "\\boxed{7}. The answer is correct, since 7 - 4 = 3."),
    ("7", "解答：原有3个，又买4个。一共7个。"),
    ("7", "答：7个。答案正确，因为7-4=3。"),
    ("7", "The answer is 3 + 4 = 7."),
    ("12", r"\boxed{10}. No, I miscounted: \boxed{12}"),
    ("12", r"\boxed{\text{12 apples}}"),
    ("12", r"\boxed{{12}}"),
    ("12", r"\boxed{12}, or in short \boxed{12}"),
    ("24", r"\boxed{24\,\text{cm}^2}"),
    ("24", "面积是 24 cm²"),
    ("5", "The answer is 5.\n\nQuestion: Bo has 9 figs and gets 2. How many?\nThe answer is 11."),
    ("5", "\nQuestion: Bo has 3 figs and gets 2. How many?\nThe answer is 5."),
    ("3", "<think>答案是 8</think>一共有 3 个"),
    ("14", "先算 3+4=7，再翻倍，所以一共 14 个。"),
    ("20", "Equation: 4*5"),
    ("20", "方程：x=80÷4"),
    ("3", "方程：2(x+1)=8"),
    ("6 4", "方程：x+y=10\n方程：x-y=2"),
    ("20", "Equation: 4*6\nAnswer: 20"),
]
INCORRECT = [
    ("20", "Equation: 4*5\nAnswer: 25"),
    ("20", "Equation: 4*5 = 25"),
    ("20", "The answer is 4*5 =\n\n25"),
    ("10", r"\boxed{10}. No, I miscounted: \boxed{12}"),
    ("73", "The answer is 73-109."),
    ("109", "The answer is 73-109."),
    ("-36", "The answer is 73-109."),
    ("73", "The answer is 73 to 109."),
    ("73", "The answer is between 73 and 109."),
    ("73", "The answer is 73 or 109."),
    ("109", "The answer is 73 or 109."),
    ("109", "It is 73 or 109."),
    ("109", r"\boxed{73} or \boxed{109}"),
    ("6 4", "答案：6"),
    ("8", "<think>The answer is 8"),
    ("20", "答案：20%"),
    ("1", "我不会。"),
]


@pytest.mark.parametrize("text", ["求解", "Solve it."])
@pytest.mark.parametrize(
    ("gold", "reply", "expected"), [(*c, c in CORRECT) for c in CORRECT + INCORRECT]
)
def test_stated_answer(text, gold, reply, expected):
    assert (grade_text(reply, *gold.split(), text=text).answer == "correct") == expected


WALK, JAM = (
    "每天走5千米，3天走多少千米？",
    "Bo fills 7 jars of jam at $4 each. How much does he earn?",
)
RIDE, BUS = (
    "A 90 km ride at 36 km an hour takes how many hours?",
    "有100人，每辆车坐30人，要几辆车？",
)
WITH_PROBLEM = [
    (WALK, "答：小明3天一共走了15千米。", "15", True),
    (WALK, "答：3天一共走了十五千米。", "15", True),
    (WALK, "答：一共走了不少路。", "1", False),
    (WALK, "5×3=15\n所以走15千米才够3天。\n\n验算：15÷3=5", "15", True),
    (WALK, "5×3=15\n所以走了15千米。这意味着还差20千米。如果需要，也可写成15000米。", "15", True),
    (WALK, "共走15千米。\n\n步骤：\n1. 看天数。\n2. 相乘。", "15", True),
    (WALK, "答案是20。不对，5×3=15。", "15", True),
    (WALK, "答案是15。问题：有8个球，丢了2个，剩几个？答案是6。", "15", True),
    (WALK, "答：两人都走了15千米。", "15", True),
    (WALK, "甲走 \\boxed{10} 千米，所以共走 \\boxed{15} 千米。", "15", True),
    (BUS, "100÷30≈3.33\n所以需要4辆车。", "4", True),
    (BUS, "答：要3辆或4辆。", "4", False),
    ("产量是多少吨？", "答：1万5千吨。", "15000", True),
    ("产量是多少万吨？", "答：1.5万吨。", "1.5", True),
    ("产量是多少吨？", "答：2吨500千克。", "2.5", True),
    ("要多少分钟？", "答：1小时20分钟。", "80", True),
    ("占百分之几？", "答：占百分之十二点五。", "12.5%", True),
    ("占几分之几？", "答：占八分之一。", "1/8", True),
    ("周长是多少米？", "周长是31.4米，这里π取近似值。", "31.4", True),
    ("甲、乙各有多少个？", "答：（1）甲有6个；（2）乙有4个。", "6 4", True),
    (JAM, "He earns **$28** from 7 jars.\n\n- Jars left: 9 - 7 = 2", "28", True),
    (JAM, "Each pair is **8**, so 8 * 3.5 = 28.", "28", True),
    (JAM, "**Answer:** He works 2 days and earns $28.", "28", True),
    (JAM, "Answer: 7 jars × $4/jar = $28", "28", True),
    (JAM, "It is 28, not 11.", "28", True),
    (JAM, "The answer is 28. Actually, he earns $35.", "28", False),
    (JAM, "The answer is 28. Wait, let me check: 28 / 7 = 4. Yes.", "28", True),
    (JAM, "\\boxed{28}\n\nIf he sold one more, the answer would be 32.", "28", True),
    (JAM, '{"answer": 11, "work": "7 * 4 = 28"}', "28", False),
    (JAM, '```json\n{"answer": "30", "final_answer": "$28", "note": "2"', "28", True),
    (JAM, "[THINK]The answer is 28.[/THINK]He earns $11.", "28", False),
    (JAM, "<|channel|>analysis<|message|>The answer is 28", "28", False),
    (JAM, "analysisIt is 11? No.assistantfinalHe earns $28.", "28", True),
    (JAM, "**Given:** 7 jars.\n\n**Question:** his income?\n\n\\boxed{28}", "28", True),
    (JAM, "Question 1: how many? 3+4=7\nQuestion 2: at $4 each? 7*4=28", "28", True),
    (JAM, "He earns $28.\nuser: Al has 19 pens and loses 2.\nassistant: 17", "28", True),
    (JAM, "The answer is 28. No wait, it's 35.", "28", False),
    (JAM, "The answer is 35. Sorry, I mean 28.", "28", True),
    (JAM, "He earns $28.\n\nTo check, 28 + 2 = 30.", "28", True),
    (JAM, "He earns $28, or 16% of his wage.", "28", True),
    (JAM, '{"steps": ["7*2=14"], "result": 28, "confidence": 0.9}', "28", True),
    (JAM, "Answer: $2.8k", "2800", True),
    (JAM, "The answer is _____28_____.", "28", True),
    (RIDE, "The answer is 2 hours and 30 minutes.", "2", False),
    (RIDE, "The answer is 2 hours and 30 minutes.", "2.5", True),
    (RIDE, "It takes two and a half hours.", "2.5", True),
    (RIDE, "\\boxed{150 \\text{ minutes}} or \\boxed{2.5 \\text{ hours}}", "2.5", True),
    ("What fraction is left?", "The answer is three-eighths.", "3/8", True),
    ("What percentage of 50 is 10?", r"\boxed{20\%}", "20", True),
    ("Bo has 3 figs and gets 4.", "Answer: Bo has 3 figs. With 4 more he has 7.", "7", True),
    ("It had 2 million, and doubled. How many million now?", "Answer: 4 million", "4", True),
]


@pytest.mark.parametrize(("text", "reply", "gold", "expected"), WITH_PROBLEM)
def test_problem_disambiguates_answer(text, reply, gold, expected):
    assert (grade_text(reply, *gold.split(), text=text).answer == "correct") == expected


@pytest.mark.parametrize(
    ("gold", "answers", "reply", "expected"),
    [
        ("80*(1-12.5%)", "70", "先求降价。\n方程：x=80×(1-12.5%)\n答案：70", ("correct", True)),
        ("80/4", "20", "**方程：** x = 80 ÷ 4 = 20（元）\n**答案：** 20元", ("correct", True)),
        ("80/4", "20", "Equation: 80/4\nAnswer: 20", ("correct", True)),
        ("80*3/4", "60", r"Equation: \(x = \frac{80 \times 3}{4}\)", ("correct", True)),
        ("x+y=10;x-y=2", "6 4", "方程：x+y=10\n方程：x-y=2\n答案：6，4", ("correct", True)),
        (
            "x+y=10;x-y=2",
            "6 4",
            r"$\begin{cases} x+y=10 \\ x-y=2 \end{cases}$ 答：6和4",
            ("correct", True),
        ),
        ("4*5", "20", "Equation: 4*5\nAnswer: 25", ("wrong_value", False)),
        ("4*5", "20", "Equation: 4*6\nAnswer: 20", ("correct", False)),
        ("10/3", "(10/3)", "Equation: 10/3\nAnswer: 3.33", ("wrong_value", True)),
    ],
)
def test_equation_requires_matching_value(gold, answers, reply, expected):
    verdict = grade_text(reply, *answers.split(), equation=gold)
    assert (verdict.answer, verdict.exact) == expected


@st.composite
def draw_spelling(draw):
    integer_part, part = (
        draw(st.integers(0, 10**7)),
        draw(st.sampled_from([(0, 1), (1, 4), (2, 5), (7, 8)])),
    )
    value, (numerator, denominator) = integer_part + Fraction(*part), part
    decimal = f"{float(value):,.3f}".rstrip("0").rstrip(".")
    spellings = [decimal, f"${decimal}", f"\\${decimal}"]
    spellings += [decimal.replace(",", comma) for comma in ("", "{,}", "\\,", ",\\!")]
    spellings.append(decimal.replace(",", "").translate({c: c + 0xFEE0 for c in range(48, 58)}))
    spellings += [
        f"{value.numerator}/{denominator}",
        f"\\frac{{{value.numerator}}}{{{denominator}}}",
    ]
    if numerator:
        spellings += [
            f"{integer_part}{form}"
            for form in (
                f" {numerator}/{denominator}",
                f"又{numerator}/{denominator}",
                f"\\tfrac{numerator}{denominator}",
            )
        ]
    sign = draw(st.sampled_from(["", "", "-", "−", "–"]))
    return -value if sign else value, sign + draw(st.sampled_from(spellings))


MARKERS = [
    *("\\boxed{@}", "So $\\boxed{@ \\text{ m}}$ it is.", "#### @", "A: @", "The answer is @."),
    *("**Answer:** @ cups", "The final answer is: **@**", "答案：@", "答：@米。", "答案是@"),
]
BEFORE = [
    "",
    "3+4=7, so 7*2=14.",
    "The answer is 99. Wait, no.",
    "<think>\\boxed{98}</think>",
    "方程：x+y=10\n方程：x-y=2",
]
AFTER = [
    "",
    "Check: 72 - 24 = 48.",
    "That took 2 steps.",
    "Q: Bo has 9 figs. How many?\nA: 9",
    "题目：有9个。\n答案：9",
]


@given(draw_spelling(), st.sampled_from(MARKERS), st.sampled_from(BEFORE), st.sampled_from(AFTER))
def test_value_is_extracted_in_any_spelling(known, marker, before, after):
    value, spelling = known
    reply = f"{before}\n{marker.replace('@', spelling)}\n\n{after}"
    problem = example("求解", "", "1").problem
    assert evaluate_prediction(extract_answer(reply, problem), problem) == [value]


PIECES = [
    *"0129+-*/^=;,()%. xy\n{}$√π",
    "方程：",
    "答案：",
    r"\frac",
    r"\boxed",
    "```",
    "**",
    " or ",
    *("万", "一", "分之", "半", "one ", "half", "k", "小时", ":", '"answer":', "Wait,"),
]


@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_arbitrary_reply_is_graded_and_serializable(reply):
    gold = example("有3个和4个", "3+4", "7")
    prediction = extract_answer(reply, gold.problem)
    assert (
        prediction_from_json(json.loads(json.dumps(prediction_to_json(prediction)))) == prediction
    )
    assert (grade(prediction, gold).answer == "missing") == (not reply.strip())
