"""transformers' Trainer, with LoRA and TensorBoard."""

# %%
import os

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["TENSORBOARD_LOGGING_DIR"] = "logs"

import torch
from peft import LoraConfig, get_peft_model
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(0)
config = BertConfig(
    vocab_size=30, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
)
base = BertForSequenceClassification(config)
model = get_peft_model(base, LoraConfig(task_type="SEQ_CLS", r=2, lora_dropout=0.1))
rows = [{"input_ids": torch.randint(1, 30, (6,)), "labels": n % 2} for n in range(16)]


def accuracy(found):
    return {"accuracy": float((found.predictions.argmax(-1) == found.label_ids).mean())}


# %% offload
arguments = TrainingArguments(
    "out",
    num_train_epochs=1,
    learning_rate=0.05,
    logging_steps=1,
    report_to="tensorboard",
    use_cpu=True,
)
trainer = Trainer(model, arguments, train_dataset=rows, eval_dataset=rows, compute_metrics=accuracy)
print(f"\n> {trainer.train().training_loss:.5f}")

# %%
scores = trainer.evaluate()
print(f"\n> {scores['eval_loss']:.5f} {scores['eval_accuracy']} {trainer.model is model}")

# %% release
# %% offload
print(f"\n> {trainer.train().training_loss:.5f} {trainer.state.global_step}")

# %%
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

model.eval()
print(">", base(rows[0]["input_ids"][None]).logits.detach().numpy().round(4).tolist())
events = EventAccumulator("logs").Reload()
for tag in ("train/loss", "eval/loss"):
    print(">", sorted((each.step, round(each.value, 4)) for each in events.Scalars(tag)))
