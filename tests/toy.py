"""Data that a tiny model can learn in seconds, and tiny models of the real classes."""

import io
import json
import random
import string
from itertools import product

import pytest
import sentencepiece
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import (
    BartConfig,
    BartForConditionalGeneration,
    BartTokenizer,
    BertConfig,
    BertForMaskedLM,
    BertJapaneseTokenizer,
    BertTokenizer,
    ByT5Tokenizer,
    GemmaTokenizer,
    M2M100Config,
    M2M100ForConditionalGeneration,
    M2M100Tokenizer,
    MarianConfig,
    MarianMTModel,
    MarianTokenizer,
    MBart50Tokenizer,
    MBartConfig,
    MBartForConditionalGeneration,
    MBartTokenizer,
    MT5Config,
    MT5ForConditionalGeneration,
    NllbTokenizer,
    T5Config,
    T5ForConditionalGeneration,
    T5GemmaConfig,
    T5GemmaForConditionalGeneration,
    T5Tokenizer,
    XLMRobertaConfig,
    XLMRobertaForMaskedLM,
    XLMRobertaTokenizer,
)

from gen.io.records import BadRows, DataFile

WORDS = ["".join(letters) for letters in product("bdgkmpt", "aeiou", "lnrs")]
COLOURS = ["red", "green", "blue", "black", "white", "pink", "grey", "brown"]
QUICK_LEARNING = ["training.max_steps=200", "training.learning_rate=0.01", "training.dropout=0"]
PEOPLE, PLACES, FILLERS = WORDS[:8], WORDS[8:16], WORDS[16:30]
CITIES, WEATHER = ["東京", "大阪", "京都", "札幌", "福岡", "横浜"], ["大雨", "大雪", "強風"]
FIELDS = ["person", "地名", "amount", "kind"]
_JAPANESE = "".join(CITIES + WEATHER) + "で「」。は地名です固有表現ではありません"
_LETTERS = string.ascii_letters + string.digits + ".,:#|/>_-"
_TEXT = [" " + " ".join(WORDS + COLOURS)] * 20 + [" ".join(_LETTERS)]
_NO_LAYER_DROP = {"encoder_layerdrop": 0, "decoder_layerdrop": 0}
_ENCODER_SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 64}


def rows(count, seed=0):
    """The target repeats the first few words of the source, so targets differ in length."""
    rng = random.Random(seed)
    sources = (rng.sample(WORDS[:30], rng.randint(5, 10)) for _ in range(count))
    return [{"source": " ".join(words), "target": " ".join(words[: rng.randint(1, 5)])} for words in sources]


def entity_rows(count, seed=0, labels=("PER", "LOC")):
    """A person is two words of one list, and a place is one word of another. They never touch."""
    rng, made = random.Random(seed), []
    for _ in range(count):
        text, entities = "", []
        for label, names, size in rng.sample([(labels[0], PEOPLE, 2), (labels[1], PLACES, 1)], rng.randint(0, 2)):
            text += "".join(f"{word} " for word in rng.sample(FILLERS, rng.randint(1, 3)))
            name = " ".join(rng.sample(names, size))
            entities.append({"start": len(text), "end": len(text) + len(name), "label": label})
            text += f"{name} "
        made.append({"text": text + rng.choice(FILLERS), "entities": entities})
    return made


def question_rows(count, seed=0):
    """`red` asks for the person and `blue` for the place, which may not be there."""
    made = []
    for number, row in enumerate(entity_rows(count, seed)):
        question, label = [("red", "PER"), ("blue", "LOC")][number % 2]
        answers = [row["text"][each["start"] : each["end"]] for each in row["entities"] if each["label"] == label]
        made.append({"question": question, "context": row["text"], "answer": answers})
    return made


def record_rows(count, seed=0):
    """Only `asked` tells whether a number is the amount. The label `kind` says whether there is a person."""
    rng = random.Random(seed)
    made = []
    for _ in range(count):
        person = rng.choice(["", rng.choice(PEOPLE)])
        city = rng.choice(["", *CITIES])
        amount = rng.randint(1, 9)
        asked = rng.choice(["red", "blue"])
        parts = [part for part in (person, city and f"{city}です。", f"{amount}.0", *rng.sample(FILLERS, 2)) if part]
        gold = [person.upper(), city, amount if asked == "red" else None, "someone" if person else "nobody"]
        made.append(
            {"text": " ".join(rng.sample(parts, len(parts))), "asked": asked, **dict(zip(FIELDS, gold, strict=True))}
        )
    return made


def pair_rows(count, seed=0):
    """Two people match, and no other pair does."""
    rng = random.Random(seed)
    pairs = (rng.sample(PEOPLE + PLACES + FILLERS[:4], 2) for _ in range(count))
    return [{"left": left, "right": right, "label": left in PEOPLE and right in PEOPLE} for left, right in pairs]


def labelled_rows(count, seed=0):
    """The label says whether the text has a person, a place or neither."""
    rng, kinds = random.Random(seed), {"red": PEOPLE, "dark_blue": PLACES, "green": FILLERS}
    labels = rng.choices(list(kinds), k=count)
    return [{"text": " ".join([*rng.sample(FILLERS, 2), rng.choice(kinds[label])]), "label": label} for label in labels]


TAGS = {"red": PEOPLE[:5], "dark_blue": PLACES[:5], "green": COLOURS[:2]}


def tagged_rows(count, seed=0):
    """Each label says whether the text has one of its words."""
    rng = random.Random(seed)
    sets = [sorted(label for label in TAGS if rng.random() < 0.4) for _ in range(count)]
    words = [[*rng.sample(FILLERS, 2), *(rng.choice(TAGS[label]) for label in labels)] for labels in sets]
    return [{"text": " ".join(own), "label": labels} for own, labels in zip(words, sets, strict=True)]


def japanese_rows():
    """For every task."""
    return [
        {
            "source": f"{city}で{weather}です。",
            "target": f"{weather}「{city}」",
            "text": f"{weather}は{city}です。",
            "entities": [{"start": 3, "end": 5, "label": "LOC"}],
            "question": "地名",
            "context": f"{weather}は「{city}」です。",
            "answer": city,
            "left": city,
            "right": weather,
            "label": weather == WEATHER[0],
        }
        for city, weather in product(CITIES, WEATHER)
    ]


def about(hypotheses):
    """Equal to the same hypotheses with nearly the same scores."""
    return [[each._replace(score=pytest.approx(each.score, abs=1e-3)) for each in found] for found in hypotheses]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def records(read, path, **source):
    return list(BadRows().without(read(DataFile(path, **source))))


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def settings(model, folder, train=None):
    return {
        "task": "seq2seq",
        "model": str(model),
        "output": str(folder / "run"),
        "device": "cpu",
        "data": {
            "train": str(write_jsonl(folder / "train.jsonl", rows(32) if train is None else train)),
            "hold_out": 0,
        },
        "lengths": {"source": 32, "target": 8},
        "training": {"max_steps": 2, "batch_size": 8, "learning_rate": 3e-3, "bf16": False},
        "decoding": {"num_beams": 1},
    }


def record_settings(model, folder, train):
    config = settings(model, folder, train) | {"task": "extract", "language": "ja", "extract": {"fields": FIELDS}}
    config["data"]["fields"] = {"context": "asked"}
    return config | {"decoding": {}, "lengths": {"source": 32}}


def save_t5(folder, layers=1, classes=(T5Config, T5ForConditionalGeneration), extra_ids=4, **pieces):
    _save_pieces(folder / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1, **pieces)
    tokenizer = T5Tokenizer.from_pretrained(folder, extra_ids=extra_ids)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": layers, "num_decoder_layers": layers, "num_heads": 4}
    config = classes[0](vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    return _save(classes[1], config, tokenizer, folder)


def save_mt5(folder, layers=1):
    """With byte fallback, and sentinels that are ordinary pieces."""
    pieces = {"byte_fallback": True, "letters": _JAPANESE + "<", "symbols": ["▁<extra_id_1>", "▁<extra_id_0>"]}
    return save_t5(folder, layers, (MT5Config, MT5ForConditionalGeneration), extra_ids=0, **pieces)


def save_mbart(folder, layers=1, tokenizer_class=MBartTokenizer):
    _save_pieces(folder / "sentencepiece.bpe.model", _JAPANESE)
    tokenizer = tokenizer_class.from_pretrained(folder, src_lang="en_XX", tgt_lang="en_XX")
    config = MBartConfig(vocab_size=len(tokenizer), scale_embedding=True, **_bart_sizes(layers))
    return _save(MBartForConditionalGeneration, config, tokenizer, folder)


def save_mbart50(folder):
    return save_mbart(folder, tokenizer_class=MBart50Tokenizer)


def save_xlm_roberta(folder, letters=_JAPANESE):
    _save_pieces(folder / "sentencepiece.bpe.model", sorted(letters))
    tokenizer = XLMRobertaTokenizer.from_pretrained(folder)
    config = XLMRobertaConfig(vocab_size=len(tokenizer), **_ENCODER_SIZES)
    return _save(XLMRobertaForMaskedLM, config, tokenizer, folder)


def save_bert(folder, layers=1, model_class=BertForMaskedLM):
    letters = sorted(set(_LETTERS + _JAPANESE))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *COLOURS, *letters]
    (folder / "vocab.txt").write_text("\n".join(pieces + [f"##{letter}" for letter in letters]), encoding="utf-8")
    tokenizer = BertTokenizer.from_pretrained(folder, do_lower_case=False)
    config = BertConfig(vocab_size=len(tokenizer), **_ENCODER_SIZES | {"num_hidden_layers": layers})
    return _save(model_class, config, tokenizer, folder)


def save_tohoku(folder, dictionary="ipadic", subwords="wordpiece"):
    """A BERT whose tokenizer splits words with MeCab, in Python."""
    save_bert(folder)
    (folder / "tokenizer.json").unlink()
    options = {"mecab_kwargs": {"mecab_dic": dictionary}, "subword_tokenizer_type": subwords}
    BertJapaneseTokenizer(str(folder / "vocab.txt"), word_tokenizer_type="mecab", **options).save_pretrained(folder)
    return folder


def save_byt5(folder):
    tokenizer, sizes = ByT5Tokenizer(), {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
    config = T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    return _save(T5ForConditionalGeneration, config, tokenizer, folder)


def save_marian(folder):
    """The two sides split a text in other ways, as they do in the real ones."""
    _save_pieces(source := folder / "source.spm", _JAPANESE)
    _save_pieces(target := folder / "target.spm", _JAPANESE, symbols=CITIES + WEATHER)
    vocabulary = _save_vocabulary(folder, ["</s>", "<unk>", "<pad>"], source, target)
    tokenizer = MarianTokenizer(str(source), str(target), str(vocabulary))
    tokens = {"eos_token_id": 0, "pad_token_id": 2, "decoder_start_token_id": 2, "forced_eos_token_id": 0}
    return _save(
        MarianMTModel,
        MarianConfig(vocab_size=len(tokenizer), scale_embedding=True, **tokens, **_bart_sizes(1)),
        tokenizer,
        folder,
    )


def save_m2m100(folder):
    _save_pieces(pieces := folder / "sentencepiece.bpe.model", _JAPANESE)
    tokenizer = M2M100Tokenizer(str(_save_vocabulary(folder, ["<s>", "<pad>", "</s>", "<unk>"], pieces)), str(pieces))
    config = M2M100Config(vocab_size=max(tokenizer.lang_code_to_id.values()) + 9, **_bart_sizes(1), **_NO_LAYER_DROP)
    return _save(M2M100ForConditionalGeneration, config, tokenizer, folder)


def save_nllb(folder):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", *sorted(set(_LETTERS + _JAPANESE))]
    tokenizer = NllbTokenizer({piece: number for number, piece in enumerate(pieces)})
    config = M2M100Config(vocab_size=len(tokenizer), **_bart_sizes(1), **_NO_LAYER_DROP)
    return _save(M2M100ForConditionalGeneration, config, tokenizer, folder)


def save_t5gemma(folder):
    pieces = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", *sorted(set(_LETTERS + _JAPANESE))]
    tokenizer = GemmaTokenizer({piece: number for number, piece in enumerate(pieces)}, [])
    side = {"vocab_size": len(tokenizer), "num_key_value_heads": 4, "head_dim": 8, **_ENCODER_SIZES}
    config = T5GemmaConfig(encoder=side, decoder=side, vocab_size=len(tokenizer))
    return _save(T5GemmaForConditionalGeneration, config, tokenizer, folder)


def _save_vocabulary(folder, special, *models):
    processors = [sentencepiece.SentencePieceProcessor(str(path)) for path in models]
    pieces = dict.fromkeys([*special, *(each.id_to_piece(at) for each in processors for at in range(3, len(each)))])
    (folder / "vocab.json").write_text(json.dumps({piece: number for number, piece in enumerate(pieces)}))
    return folder / "vocab.json"


def save_bart(folder, layers=1):
    """With the generation settings of a checkpoint that was tuned for long summaries, as bart-large-cnn is."""
    pieces = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    pieces.train_from_iterator(_TEXT, vocab_size=500, special_tokens=special, show_progress=False)
    pieces.save_model(str(folder))
    tokenizer = BartTokenizer.from_pretrained(folder)
    config = BartConfig(vocab_size=len(tokenizer), **_bart_sizes(layers))
    tuned = {"min_length": 56, "max_length": 100, "num_beams": 4, "no_repeat_ngram_size": 3, "forced_bos_token_id": 0}
    return _save(BartForConditionalGeneration, config, tokenizer, folder, **tuned)


def _bart_sizes(layers):
    sizes = {"layers": layers, "attention_heads": 4, "ffn_dim": 64}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    return {"d_model": 32, "max_position_embeddings": 128, "init_std": 0.1, **sizes}


def _save_pieces(path, letters="", symbols=(), **options):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*_TEXT, " ".join(letters)]),
        model_writer=proto,
        vocab_size=600 if letters else 300,
        hard_vocab_limit=False,
        character_coverage=1.0,
        user_defined_symbols=[f"▁{word}" for word in WORDS + COLOURS] + list(symbols),
        minloglevel=2,
        **options,
    )
    path.write_bytes(proto.getvalue())


def _save(model_class, config, tokenizer, folder, **generation):
    torch.manual_seed(0)
    model = model_class(config)
    if generation:
        model.generation_config.update(**generation)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def people(count, seed=0):
    """A table in which every third row is a mistyped copy of an earlier one, and who each row truly is."""
    rng, made, true = random.Random(seed), [], []
    for number in range(count):
        if number % 3 == 2:
            row, field = dict(made[who := rng.randrange(number)]), rng.choice(["name", "street", "phone"])
            place = rng.randrange(len(row[field]))
            made.append(row | {field: row[field][:place] + "x" + row[field][place + 1 :]})
            true.append(true[who])
        else:
            name, street = (" ".join("".join(rng.sample(WORDS, 2)) for _ in range(size)) for size in (2, 1))
            made.append(
                {"name": name, "street": street, "city": rng.choice(COLOURS), "phone": str(rng.randrange(10**7, 10**8))}
            )
            true.append(number)
    return made, true
