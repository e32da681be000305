"""Generated CM17K and Ape210K files of any size, with some malformed records."""

import json
from random import Random

ODD_EVERY = 997


def _corrupt_record(record, index):
    corruptions = [
        {"equation": "x=(3+"},
        {"equation": "x=9^9^9^9"},
        {"equation": None},
        {"ans": "不知道"},
        {"ans": None},
        {"id": None},
        {"original_text": 7},
    ]
    return (
        record | corruptions[index // ODD_EVERY % len(corruptions)]
        if index % ODD_EVERY == 5
        else record
    )


def write_ape210k(data_dir, train, valid=5000, test=5000):
    random, directory, index = Random(0), data_dir / "ape210k", 0
    directory.mkdir(parents=True)
    for split, count in (("train", train), ("valid", valid), ("test", test)):
        lines = []
        for _ in range(count):
            a, b, c = random.randint(100, 99_999), random.randint(2, 99), random.randint(3, 9)
            text = f"粮 库 有 {a} 吨 米 ， 运 走 ( 1 / {c} ) 后 又 运 来 {b} 吨 ， 现 有 几 吨 ？"
            record = {
                "id": str(index := index + 1),
                "segmented_text": text,
                "original_text": text.replace(" ", ""),
                "equation": f"x={a}*(1-(1/{c}))+{b}",
                "ans": f"({a * (c - 1) + b * c}/{c})",
            }
            line = json.dumps(_corrupt_record(record, index), ensure_ascii=False)
            lines.append(line[:40] if index % 4001 == 0 else line)
        (directory / f"{split}.ape.json").write_text("\n".join(lines), "utf-8")


def write_cm17k(data_dir, train, valid=1703, test=1704):
    random, directory, index = Random(0), data_dir / "cm17k", 0
    directory.mkdir(parents=True)
    for split, count in (("train", train), ("valid", valid), ("test", test)):
        records = []
        for _ in range(count):
            x, y = random.randint(500, 999), random.randint(2, 99)
            text = f"甲乙 的 和 是 {x + y} ， 差 是 {x - y} ， 各 是 多少 ？"
            record = {
                "id": (index := index + 1),
                "type": 3,
                "original_text": text,
                "raw_text": text.replace(" ", ""),
                "equation": f"x + y = {x + y}.0 ; x - 1.0 y = {x - y}.0",
                "ans": [float(x), float(y)],
            }
            records.append([] if index % 4001 == 0 else _corrupt_record(record, index))
        (directory / f"{split}.json").write_text(json.dumps(records, ensure_ascii=False), "utf-8")
