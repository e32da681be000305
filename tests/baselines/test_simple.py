from mwp_baselines.majority import Majority
from mwp_baselines.retrieval import Retrieval
from support import example

TRAIN = [
    example("每盒8支，3盒几支", "8*3", "24"),
    example("每排6人，5排几人", "6*5", "30"),
    example("有9个桃，吃了2个", "9-2", "7"),
    example("有9个桃，吃了2个，又吃了1个", "9-2-1", "6"),
]


def predict_texts(method, *texts):
    return method.fit(TRAIN, [], None)([example(text, "1", "1").problem for text in texts])


def test_majority_matches_quantity_count():
    predictions = predict_texts(Majority(), "4和5", "4和5和6", "4和5和6和7", "4")
    assert predictions == ["n0*n1", "n0-n1-n2", "n0-n1-n2", None]


def test_retrieval_takes_nearest_with_equal_quantity_count():
    predictions = predict_texts(Retrieval(), "有7个梨，吃了4个，又吃了一些", "每盒7块，4盒几块")
    assert predictions == ["n0-n1", "n0*n1"]
