"""A LoRA fine-tune for classification, as written for a GPU.

Without a model's name it makes a tiny DistilBERT with random weights.
"""
import random
import tempfile
from dataclasses import dataclass

from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    DistilBertConfig,
    HfArgumentParser,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

NEUTRAL = "the film plot was and cast story a very quite".split()
MOODS = ("bad dull awful".split(), "good fine great".split())


@dataclass
class Options:
    model: str = ""
    batch: int = 4


def tiny():
    words = {word: i for i, word in enumerate(["[PAD]", *NEUTRAL, *MOODS[0], *MOODS[1]])}
    splitter = Tokenizer(models.WordLevel(words, "[PAD]"))
    splitter.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=splitter, pad_token="[PAD]", model_input_names=["input_ids", "attention_mask"]
    )
    config = DistilBertConfig(vocab_size=len(words), dim=16, hidden_dim=32, n_layers=1, n_heads=2)
    return tokenizer, AutoModelForSequenceClassification.from_config(config)


def reviews(tokenizer, count):
    rows = []
    for _ in range(count):
        label = random.randrange(2)
        words = random.choices(NEUTRAL + MOODS[label] * 2, k=random.randint(3, 40))
        rows.append({**tokenizer(" ".join(words)), "label": label})
    return rows


def accuracy(prediction):
    return {"accuracy": (prediction.predictions.argmax(-1) == prediction.label_ids).mean()}


def main():
    parser = HfArgumentParser(Options)
    (options,) = parser.parse_args_into_dataclasses()
    set_seed(0)
    if options.model:
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        model = AutoModelForSequenceClassification.from_pretrained(options.model, device_map="auto")
    else:
        tokenizer, model = tiny()
    lora = LoraConfig(task_type="SEQ_CLS", r=4, lora_dropout=0.1, target_modules=["q_lin", "v_lin"])
    with tempfile.TemporaryDirectory() as out:
        args = TrainingArguments(
            output_dir=out,
            num_train_epochs=3,
            per_device_train_batch_size=options.batch,
            per_device_eval_batch_size=4,
            gradient_accumulation_steps=2,
            learning_rate=1e-3,
            fp16=True,
            eval_strategy="epoch",
            save_strategy="epoch",
            load_best_model_at_end=True,
            report_to="none",
        )
        trainer = Trainer(
            get_peft_model(model, lora),
            args,
            DataCollatorWithPadding(tokenizer),
            reviews(tokenizer, 8 * options.batch),
            reviews(tokenizer, 30),
            compute_metrics=accuracy,
        )
        trainer.train()
        trainer.save_model()


if __name__ == "__main__":
    main()
