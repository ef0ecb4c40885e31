"""Two quantities never share a name, whatever style a script prints them in."""

import json
import random
import sys
from dataclasses import asdict

import pytest
from run_book import curves, found

from dask_offload.runtime.runs import metric_file
from dask_offload.runtime.runs.metric_parser import Parser

QUALIFIED = {
    "Epoch 2/6, Train Loss: 0.22, Val Loss: 0.32\nTest Loss: 0.41": (
        "train_loss=0.22 val_loss=0.32 test_loss=0.41"
    ),
    "train Loss: 0.6 Acc: 0.7\nval Loss: 0.2 Acc: 0.9": (
        "train_loss=0.6 train_acc=0.7 val_loss=0.2 val_acc=0.9"
    ),
    "training's auc: 0.99 valid_1's auc: 0.82": "training_auc=0.99 valid_1_auc=0.82",
    "val_loss=0.48 (best val_loss=0.31)": "val_loss=0.48 best_val_loss=0.31",
    "val_loss=0.48 (best: 0.31) acc=0.9": "val_loss=0.48 best_val_loss=0.31 acc=0.9",
    "Loss: 0.5\nTest: [39/39] Loss: 2.900 (1.712) Acc@1: 37.5 (58.4)": (
        "Loss=0.5 test_loss=1.712 test_acc@1=58.4"
    ),
    "[1/9] Acc@1 3.0 ( 5.0)\nTest: [9/9] Acc@1 37.5 (58.4)\n * Acc@1 58.5": (
        "Acc@1=5 test_acc@1=58.5"
    ),
    "Fold 1/5 acc: 0.9\nFold 2/5 acc: 0.8\nMean acc: 0.85 (0.05)": (
        "fold_1_acc=0.9 fold_2_acc=0.8 mean_acc=0.85"
    ),
    "Train Loss: 0.2, Acc: 91% | Val Loss: 0.3, Acc: 81% | LR: 0.01 | Time: 3.2": (
        "train_loss=0.2 train_acc=91 val_loss=0.3 val_acc=81 LR=0.01 Time=3.2"
    ),
    "Val\xa0Loss:\xa00.5": "val_loss=0.5",
    "policy loss: 0.5, value loss: 0.7": "policy_loss=0.5 value_loss=0.7",
    "encoder: loss=1\ndecoder: loss=2": "encoder_loss=1 decoder_loss=2",
    "train_loss=1 acc=2\nval_loss=3 acc=4": "train_loss=1 train_acc=2 val_loss=3 val_acc=4",
    "{'train': {'loss': 0.2}, 'val': {'loss': 0.3}, 'n': 4}": "train_loss=0.2 val_loss=0.3 n=4",
    '{"loss": 0.3, "split": "val"}': "val_loss=0.3",
    "Loss (val): 0.5, acc: 0.9 on the test set": "val_loss=0.5 test_acc=0.9",
    "Accuracy of the net on 100 test images: 53 %": "test_accuracy=53",
    "Time per epoch: 3.2, Top 5 acc: 0.9": "time_per_epoch=3.2 top_5_acc=0.9",
    "loss: 1\nTest results:\n  loss: 2\nloss: 3": "loss=3 test_loss=2",
    "Validation: 50%|█ | 5/10 [00:01<00:01, 3.0it/s, loss=0.5]Train loss: 0.4": (
        "validation_loss=0.5 train_loss=0.4"
    ),
    "[9]\tvalid's l2: 0.5\nEarly stopping, best iteration is:\n[7]\tvalid's l2: 0.4": (
        "valid_l2=0.5 best_valid_l2=0.4"
    ),
    "loss: 0.2 | loss: 0.3 | n: 4": "n=4",
    "loss: 0.5 -> 0.4, train/val acc: 0.9 / 0.8": "",
}
UNSIGNED = {
    "step 250: train loss 1.96, val loss 2.07": "train_loss=1.96 val_loss=2.07",
    "Accuracy: 9831/10000 (98%)": "Accuracy=98.31",
    "* Acc@1 41.2 Acc@5 66.1": "Acc@1=41.2 Acc@5=66.1",
    "mask_60%_loss=1.2 mAP@0.5:0.95=0.3 R^2: 0.8": "mask_60%_loss=1.2 mAP@0.5:0.95=0.3 R^2=0.8",
    "| epoch 1 | 200/ 2983 batches | ms/batch 18.5 | ppl 49.06": "ms/batch=18.5 ppl=49.06",
    "Loss after epoch 3: 0.5": "Loss=0.5",
    "Python 3.11\nEpoch 3 took 3.2 seconds\nError 404\nComputing loss 3 times": "",
}
TABLES = {
    "epoch train_loss valid_loss\n1 0.5 0.6": "train_loss=0.5 valid_loss=0.6",
    "Epoch\tTraining Loss\tValidation Loss\n1\tNo log\t0.5": "validation_loss=0.5",
    "| step | phase | loss |\n|---|---|---|\n| 5 | train | 1 |\n| 5 | val | 2 |": (
        "train_loss=1 val_loss=2"
    ),
    "| ep_rew_mean | 21.4 |": "ep_rew_mean=21.4",
    "| eval/ | |\n|    rate | 1 |\n| rollout/ | |\n|    rate | 2 |": "eval/rate=1 rollout/rate=2",
    "┃ Test metric ┃ Set 0 ┃ Set 1 ┃\n│ acc │ 1 │ 2 │": "acc_set_0=1 acc_set_1=2",
    "           recall  f1\n      cat     0.9   1\n accuracy         2\nmacro avg     0.8   3": (
        "cat_recall=0.9 cat_f1=1 accuracy=2 macro_avg_recall=0.8 macro_avg_f1=3"
    ),
    "epoch loss acc\n1 0.5 0.6\n2 0.4\nDone\n1000 1.5 2.5\n3 0.3 0.7": "loss=0.3 acc=0.7",
    "epoch loss acc\n1 0.5 0.6\n2 0.4 0.7\nDone\n1000 1.5 2.5": "loss=0.4 acc=0.7",
    '"epoch","loss"\n"1","0.5"': "loss=0.5",
    "loss acc f1\n0,5 0,6": "",
    "   age  height\n0   31    1.75": "",
}
AS_BEFORE = {
    "Epoch 3 finished. Loss: 0.5, lr: 0.1": "Loss=0.5 lr=0.1",
    "2026-03-01 12:00:00,123 - my.module - INFO - loss: 0.5": "loss=0.5",
    "Mon Mar  2 12:00:00 2026 [rank0] INFO myapp loss=0.5": "loss=0.5",
    "[resnet18] loss=1\n[resnet18] loss=0.5": "loss=0.5",
    "Fold 3, batch 7 loss: 0.5": "loss=0.5",
    "Starting training with lr=0.1, dropout=0.2": "lr=0.1 dropout=0.2",
    "Validation: val_loss=0.3": "val_loss=0.3",
    "model=resnet loss=0.5 device: cuda mem: 300 MB f1: 0.3": "loss=0.5 mem=300 f1=0.3",
    "Epoch 1/3 acc: 0.91 (0.02)": "acc=0.91",
}
HEADED = {
    "Training...\nloss: 1\nValidating...\nloss: 2\nTraining...\nloss: 3": (
        "loss=3 validating_loss=2"
    ),
    "Epoch 1 loss: 1\nINFO - Evaluating on the test set\nloss: 2": "loss=1 test_loss=2",
    "Running Validation...\n acc: 1\nRunning Test...\n acc: 2": "validation_acc=1 test_acc=2",
    "loss: 1\nValidating...\nval_loss: 2\nloss: 3": "loss=3 val_loss=2",
    "loss: 1\nEvaluating...\niter 9 loss: 2\nValidation done\nloss: 3": "loss=3",
    "Start training\nloss: 1\nSaving\nloss: 2": "loss=2",
    "Fold 1\nEpoch 1 acc: 1\n-- Fold 2/2 --\nEpoch 1 acc: 2\nOverall:\nacc: 3": (
        "fold_1_acc=1 fold_2_acc=2 acc=3"
    ),
    "Using fold 3\nEpoch 1 acc: 1\nEpoch 2 acc: 2": "acc=2",
    "Random Forest\nacc: 1\n== svm ==\nacc: 2\nKNN:\nacc: 3": (
        "random_forest_acc=1 svm_acc=2 knn_acc=3"
    ),
    "My Model\nloss: 1\nloss: 2\nsaved\nloss: 3\nNew Record\nloss: 4": "loss=4",
    "My Model\nEpoch 1\nloss: 1\nNew Record\nloss: 2": "loss=2",
    "Before tuning: acc 0.5\nAfter tuning: acc 0.9": "before_tuning_acc=0.5 after_tuning_acc=0.9",
    "Acc before pruning: 0.9\nAcc after pruning: 0.8": (
        "acc_before_pruning=0.9 acc_after_pruning=0.8"
    ),
    "Loss after 1 epoch: 0.9\nLoss after 20 rounds: 0.8": "Loss=0.8",
}
NOT_THE_FIRST_NUMBER = {
    "Test Accuracy = 9426 / 10000 = 0.9426\nAccuracy: 45 / 50": "test_accuracy=0.9426",
    "loss, acc = 0.12, 0.96\nloss and acc: 0.12 0.96\nDice: 0.8 (liver), 0.6 (tumor)": "",
    "loss: 1.2 x 10^-3\nloss: 3.1×10⁻⁴\nloss = 0.5 * mse + 0.1 * kl": "",  # noqa: RUF001
    "AUC: 0.81 (95% CI 0.75 to 0.86)": "AUC=0.81",
    "loss: 0.5, 0.3 sec/batch, acc: 0.9 1.5it/s": "loss=0.5 acc=0.9",
    "acc (k=5): 0.94\nacc (k=7): 0.95": "acc_k_5=0.94 acc_k_7=0.95",
    " Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = 0.581": (
        "average_ap_iou_0.50_area_all_maxdets_100=0.581"
    ),
}
KERAS_CALLS = {
    "4/4 - 0s - loss: 1": "loss=1",
    "4/4 - 0s - loss: 1\n4/4 - 0s - loss: 2": "call_1_loss=1 call_2_loss=2",
    # `fit` for one epoch at a time, and then `evaluate`.
    "1/4 ━ loss: 9\r4/4 ━ loss: 1 - val_loss: 2\n1/4 ━ loss: 9\r4/4 ━ loss: 3 - val_loss: 4\n"
    "4/4 ━ loss: 9\r4/4 ━ loss: 5\n": "loss=3 val_loss=4 eval_loss=5",
    # A callback evaluates in each epoch, and the script once more.
    "Epoch 1/2\n9/9 - 0s - loss: 1\n4/4 - 0s - loss: 2\n"
    "Epoch 2/2\n9/9 - 0s - loss: 3\n4/4 - 0s - loss: 4\n4/4 - 0s - loss: 5": (
        "loss=3 call_1_eval_loss=4 call_2_eval_loss=5"
    ),
    "Epoch 2/2\n9/9 - 0s - loss: 1\n4/4 - 0s - loss: 2\n"
    "Epoch 3/3\n9/9 - 0s - loss: 3\n4/4 - 0s - loss: 4": (
        "loss=3 call_1_eval_loss=2 call_2_eval_loss=4"
    ),
}
CASES = QUALIFIED | UNSIGNED | TABLES | AS_BEFORE | HEADED | NOT_THE_FIRST_NUMBER | KERAS_CALLS


@pytest.mark.parametrize("text", CASES, ids=range(len(CASES)))
def test_a_value_is_named_by_the_words_that_qualify_it(text):
    pairs = (pair.split("=") for pair in CASES[text].split())
    assert found(text) == {name: json.loads(value) for name, value in pairs}


@pytest.mark.parametrize(
    ("text", "name", "curve"),
    [
        (
            "epoch 3 val_loss: 3\nepoch 4 val_loss: 5\nBest val_loss: 3 at epoch 3\nloss: 1",
            "val_loss",
            ("epoch", [3, 4], [3, 5]),
        ),
        ("epoch 4\nBest loss: 3 at epoch 3\nacc: 1", "acc", ("epoch", [4], [1])),
        (
            "[0]\ta-mae:3.0\n[10]\ta-mae:2.0\n[20]\ta-mae:1.0",
            "a-mae",
            ("step", [0, 10, 20], [3, 2, 1]),
        ),
        ("[0] loss=3\n[0] loss=2", "loss", ("count", [1, 2], [3, 2])),
        (
            "step 0: val loss 4.0\niter 0: loss 3.0\niter 10: loss 2.0",
            "loss",
            ("step", [0, 10], [3, 2]),
        ),
        ("a: loss=3\na: loss=2\nb: loss=9\na: loss=1", "a_loss", ("count", [1, 2, 3], [3, 2, 1])),
        (
            "epoch  loss  time\n█\r0      3.0   00:01\nBetter model found.\n1      2.0   00:01",
            "loss",
            ("epoch", [0, 1], [3, 2]),
        ),
    ],
)
def test_a_value_is_drawn_where_it_belongs(bench, text, name, curve):
    assert curves(bench, text)[1][name] == curve


PREFIXES = ["", "2026-03-01 12:00:07,123 INFO ", "INFO:root:", "[12:00:07] ", "\x1b[32m"]
PLACES = ["Epoch {}/9, ", "epoch {}: ", "[Epoch {}] ", "Epoch [{}/9] ", "| epoch {} | "]
NOISE = [
    "Saving to ckpt/7.pt",
    "Python 3.11 on cuda:0",
    "  0%| | 0/5 [00:00<?, ?it/s]",
    "",
    "-" * 9,
]


def printed_epoch(choose, style, epoch, values):
    """The lines for one epoch's values, which are by part and then by metric."""
    prefix, place, sign, gap, case, layout = style
    start = prefix + place.format(epoch)

    def pairs(part, name):
        return gap.join(
            case(name(at, part, metric)) + sign + text
            for at, (metric, text) in enumerate(values[part].items())
        )

    if layout == "table":
        cells = {f"{p}_{m}": text for p in values for m, text in values[p].items()}
        rows = [["epoch", *cells]] * (epoch == 1) + [[str(epoch), *cells.values()]]
        return [gap.join(cell.rjust(12) for cell in row) for row in rows]
    if layout == "nested":
        return [start + json.dumps(values)]
    if layout == "label":
        return [f"{start}{case(part)}: {pairs(part, lambda _, p, m: m)}" for part in values]
    names = {
        "each": lambda _, part, metric: f"{part} {metric}",
        "first": lambda at, part, metric: metric if at else f"{part} {metric}",
        "behind": lambda _, part, metric: f"{metric} ({part})",
    }
    parts = [pairs(part, names[layout]) for part in values]
    return [start + line for line in choose([parts, [gap.join(parts)]])]


def printed_log(seed):
    """A log in one of many styles, and each metric's values by epoch."""
    chance = random.Random(seed)
    layouts = ["each", "first", "behind", "label", "nested", "table"]
    signs, gaps = [": ", "=", " = ", " ", ":\t"], [", ", " ", " | ", "\t"]
    style = list(map(chance.choice, (PREFIXES, PLACES, signs, gaps, [str, str.title], layouts)))
    parts = chance.sample(["train", "val", "test"], chance.randint(1, 3))
    metrics = chance.sample(["loss", "acc", "f1", "auc", "ppl"], chance.randint(1, 3))
    form, lines, known = chance.choice([".4f", ".2e", ".1f"]), [], {}
    for epoch in range(1, 4):
        values = {p: {m: format(chance.uniform(-9, 99), form) for m in metrics} for p in parts}
        for part in parts:
            for metric, text in values[part].items():
                known.setdefault(f"{part}_{metric}", []).append(float(text))
        lines += [*printed_epoch(chance.choice, style, epoch, values), chance.choice(NOISE)]
    lines.append(f"Best {parts[0]} {metrics[0]}: 123.5 at epoch 2")
    expected = {name: ("epoch", [1, 2, 3], values) for name, values in known.items()}
    expected[f"best_{parts[0]}_{metrics[0]}"] = ("epoch", [3], [123.5])
    return chance.choice(["\n", "\r\n"]).join(lines).encode(), expected


@pytest.mark.slow
def test_known_values_come_back_from_any_style_wherever_reading_pauses(tmp_path):
    for seed in range(200):
        (data, expected), log = printed_log(seed), tmp_path / f"{seed}.log"
        for end in (random.Random(seed).randrange(len(data)), None):
            log.write_bytes(data[:end])
            (metrics := metric_file.Metrics(log, 0, None)).read_on(9, to_the_end=end is None)
        assert {name: each.curve() for name, each in metrics.series.items()} == expected, data


@pytest.mark.parametrize(
    "piece",
    [
        "w{0} x{0}: loss=1.5\n",
        "a{0} b: {{c={0} ",
        "Test:\nn{0}=1\n",
        "epoch loss\n{0} 0.5\n",
        "({0}",
    ],
)
def test_work_grows_as_the_log_does_and_memory_does_not(piece):
    """Calls are counted, since a clock would make it flaky."""

    def calls(numbers):
        text, events = "".join(map(piece.format, numbers)), []
        sys.setprofile(lambda *_: events.append(None))
        try:
            list((parser := Parser()).read(text))
        finally:
            sys.setprofile(None)
        assert len(json.dumps(asdict(parser.memory))) < 20_000
        return len(events)

    assert calls(range(2000, 2900)) < 3.3 * calls(range(1000, 1300))
