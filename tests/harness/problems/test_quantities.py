from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwp_harness import Example
from mwp_harness.problems.chinese import UnigramSegmenter, convert_numerals, split_characters
from mwp_harness.problems.quantities import from_segmented, parse_raw_chinese


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("一根绳长3(1/2)米，剪去(1/2)米，还剩多少米？", "7/2 1/2"),
        ("仓库有12,500千克米，运走500千克，还剩多少？", "12500 500"),
        ("三个数是3,4,5", "3 4 5"),
        ("两个数是100，200", "100 200"),
        ("原价80元，降价12.5%后是多少元？", "80 1/8"),
        ("原价80元，降价12.5 %后是多少元？", "80 1/8"),
        ("原价80元，降价１２．５％后是多少元？", "80 1/8"),
        ("吃 了 ( 1 / 4 )", "1/4"),
        ("用去 2 / 7 ，", "2/7"),
        ("在 2020 / 1 / 2 那天", "2020 1 2"),
        ("吃了1/4", "1/4"),
        ("走了2又1/3千米", "7/3"),
        ("男女人数比是3:4", "3 4"),
        ("除以1/0", "1 0"),
        ("没有数", ""),
    ],
)
def test_raw_text(text, values):
    assert parse_raw_chinese("1", text, split_characters).values == [*map(Fraction, values.split())]


def test_combining_accent_is_composed():
    assert parse_raw_chinese("1", "e\u0301有3", split_characters).tokens == ("\xe9", "有", "3")


def test_segmented_quantity_is_word_prefix():
    problem = from_segmented("1", "", "MP3 卖 2(1/4)元 ， 涨 20% 到 3.5kg")
    assert problem.spellings == ["2(1/4)", "20%", "3.5"]
    assert problem.masked_text == "MP3卖<num>元，涨<num>到<num>kg"


@given(st.text() | st.text("0123456789/().,% 又１％米"))
def test_quantity_positions(text):
    for problem in (
        parse_raw_chinese("1", text, split_characters),
        from_segmented("1", text, text),
    ):
        assert [problem.tokens[item.position] for item in problem.quantities] == problem.spellings


@pytest.mark.parametrize(
    ("segmented", "equation", "by_value", "template"),
    [
        ("80 和 20%", "x=[80*(1-20%)]", False, "(n0*(1-n1))"),
        ("80 和 20%", "x=80*0.2", False, "n0*0.2"),
        ("80 和 20%", "x = 80.0 * 0.2", True, "n0*n1"),
        ("5 和 5 和 3", "x=5+5+3", False, "5+5+n2"),
        ("4 和 9", "x + 4.0 = 9.0", True, "x+n0=n1"),
        ("80 千米", "x=80千米/小时", False, "n0"),
    ],
)
def test_templates(segmented, equation, by_value, template):
    problem = from_segmented("1", "", segmented)
    assert Example(problem, equation, (), template_by_value=by_value).template == template


def test_unigram_segmenter():
    cut = UnigramSegmenter({"小学": 3, "学生": 9, "小": 9, "生": 1, "一共": 5, "．": 4, "？": 2})
    assert cut("小学生一共来。 km?") == ["小", "学生", "一共", "来", "．", "km", "？"]


def test_chinese_numerals_become_digits():
    assert convert_numerals("三百二十和十五和两万零五和五千米").split() == [
        *("320", "和", "15", "和", "20005", "和", "5", "千米")
    ]
