import pytest
from hypothesis import given
from hypothesis import strategies as st

from mwp_harness.scoring.numbers.values import parse_values


def format_section(value):
    """Write a number below 10,000 in Chinese characters."""
    text = ""
    for digit, unit in zip(f"{value:04}", ("千", "百", "十", ""), strict=True):
        text += "零一二三四五六七八九"[int(digit)] + (unit if digit != "0" else "")
    return text.strip("零").replace("零零", "零")


@given(st.tuples(*[st.integers(0, 9999)] * 3).filter(any), st.sampled_from([str, format_section]))
def test_scaled_numerals_round_trip(sections, format_number):
    numeral = ""
    for section, scale in zip(sections, ("亿", "万", ""), strict=True):
        if section:
            numeral += ("零" if numeral and section < 1000 else "") + format_number(section) + scale
    expected = sections[0] * 10**8 + sections[1] * 10**4 + sections[2]
    assert parse_values(numeral) == (str(expected),)


@pytest.mark.parametrize(
    ("numeral", "question", "expected"),
    [
        ("一亿二千万元", "产值是多少万元？", "12000"),
        ("1.5万吨", "去年产1万吨，今年产多少吨？", "1.5"),
        ("1.5万吨", "今年产多少吨？", "15000"),
        ("三百五", "", "350"),
        ("二零二四", "", "2024"),
        ("零点零五", "", "0.05"),
        ("3千米", "", "3"),
    ],
)
def test_numerals(numeral, question, expected):
    assert parse_values(numeral, question) == (expected,)
