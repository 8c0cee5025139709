"""Defines the settings that all tasks share. `make reference` writes their descriptions into docs/config.md."""

from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO, TextIOWrapper
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from gen.config.field_templates import checked_template
from gen.config.server import checked_fingerprint, checked_url
from gen.errors import GenError

_COUNTRY_CODES = {"jp": "ja", "cn": "zh", "kr": "ko"}


def as_list(value: Any) -> Any:
    """Return a value as a list, so that one value can stand for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _check_language(language: str) -> str:
    code = language.replace("_", "-").partition("-")[0].lower()
    if code in _COUNTRY_CODES:
        raise ValueError(f"that is a country; the language is {_COUNTRY_CODES[code]}")
    if not (code.isascii() and code.isalpha() and 2 <= len(code) <= 3):
        raise ValueError("give a language code such as en, ja or pt-BR")
    return language


def _check_encodings(given: str | dict[str, str]) -> str | dict[str, str]:
    try:
        for encoding in [given] if isinstance(given, str) else given.values():
            TextIOWrapper(BytesIO(), encoding)
    except (LookupError, ValueError):
        raise ValueError("give an encoding that Python knows, such as utf-8, cp932, cp1252 or utf-16") from None
    return given


Language = Annotated[str, AfterValidator(_check_language)]
Paths = Annotated[list[Path], BeforeValidator(as_list), Field(min_length=1)]
Share = Annotated[float, Field(ge=0, lt=1)]
Probability = Annotated[float, Field(ge=0, le=1)]
Tokens = Annotated[int, Field(ge=4)]
Name = Annotated[str, Field(min_length=1)]
HeadKind = Literal["labels", "spans", "fields", "answer", "pair"]

# Several tasks have these keys, with the same meaning.
BestMetric = Annotated[
    str, Field(description="What selects the best checkpoint: `loss`, or one of the task's metrics.")
]
Scale = Annotated[
    PositiveFloat | None,
    Field(description="Multiplies the log-odds of a score. It is tuned on dev, unless you set it or `bias`."),
]
Bias = Annotated[float | None, Field(description="Shifts the log-odds of a score. It is tuned with `scale`.")]


class Section(BaseModel):
    """A section of the config. It is frozen, and refuses unknown keys.

    Example:
        >>> class Settings(Section):
        ...     prefix: str = "read:"
        >>> Settings(prefix="spell:").prefix
        'spell:'
    """

    # Values that apply when a config file has this section but leaves these keys out.
    implied_in_file: ClassVar[dict[str, Any]] = {}

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Data(Section):
    train: Annotated[list[Path], BeforeValidator(as_list)] = Field(
        default=[], description="The training file, or a list of files. It is required unless `training.epochs` is 0."
    )
    weights: Annotated[list[Annotated[float, Field(gt=0, le=100)]], BeforeValidator(as_list)] | None = Field(
        default=None,
        description=(
            "One weight for each training file. 2 shows its rows twice in an epoch, and 0.3 uses a fixed 30% of them."
        ),
    )
    dev: Paths | None = Field(
        default=None,
        description="The files that are used to tune the run. By default, some training rows are held out for this.",
    )
    test: Paths | None = Field(default=None, description="The files that are scored after training.")
    fields: dict[str, str] = Field(
        default={}, description="Maps the task's field names to your column names, as in `{source: article}`."
    )
    templates: dict[str, Annotated[str, AfterValidator(checked_template)]] = Field(
        default={}, description='Builds a field from several columns, as in `{source: "{outlet}: {body}"}`.'
    )
    columns: Annotated[list[Name], BeforeValidator(as_list)] | None = Field(
        default=None,
        description="The column names of a table that has no header. `[]` means that the first row is the header.",
    )
    format: str | None = Field(default=None, description="The file format. By default, the file's extension decides.")
    encoding: Annotated[str | dict[str, str], AfterValidator(_check_encodings)] = Field(
        default="utf-8",
        description=(
            "The encoding of text files, such as `cp932`. It may also be a mapping, as in `{train.csv: cp932}`."
        ),
    )
    hold_out: Share = Field(
        default=0.1, description="The fraction of the training rows that is held out if there is no `data.dev`."
    )

    def encoding_of(self, path: Path) -> str:
        """Return the encoding in which a file is read."""
        if isinstance(self.encoding, str):
            return self.encoding
        return next((codec for name, codec in self.encoding.items() if Path(name).resolve() == path.resolve()), "utf-8")

    @model_validator(mode="after")
    def _one_origin_per_field(self) -> Self:
        if both := sorted(self.fields.keys() & self.templates.keys()):
            raise ValueError(f"{both[0]} is in both fields and templates; keep one")
        return self

    @model_validator(mode="after")
    def _one_weight_per_file(self) -> Self:
        if self.weights is not None and len(self.weights) != len(self.train):
            raise ValueError(
                f"the files of train number {len(self.train)}, and weights has {len(self.weights)}; give one for each"
            )
        return self


class IndexFields(Section):
    source: Name = Field(default="source", description="The field of your index that is searched.")
    target: Name = Field(default="target", description="The field of your index that is shown to the model.")
    same: Name | None = Field(default=None, description="Your index's name for `retrieval.same`, if it differs.")
    earlier: Name | None = Field(default=None, description="Your index's name for `retrieval.earlier`, if it differs.")


class Retrieval(Section):
    implied_in_file: ClassVar[dict[str, Any]] = {"k": 3}

    k: NonNegativeInt = Field(
        default=0,
        description=(
            "How many similar rows are retrieved for each input. "
            "Training may choose 3, and the run then stores the training targets. Set 0 to prevent that."
        ),
    )
    separator: Name = Field(
        default=" ", description="The text before each retrieved target. Training may choose a visible one."
    )
    show: Literal["targets", "rows"] = Field(
        default="targets",
        description="With `rows`, a decoder-only model sees the neighbours' sources as well as their `targets`.",
    )
    user_dictionary: Path | None = Field(
        default=None, description="A file that says how to split your own Japanese words."
    )
    corpus: Paths | None = Field(
        default=None, description="The files to retrieve from. By default, they are `data.train`."
    )
    same: Name | None = Field(default=None, description="A field in which a neighbour must equal the input row.")
    earlier: Name | None = Field(
        default=None, description="A date field in which a neighbour must be earlier than the input row."
    )
    exact: bool = Field(
        default=False, description="Search exactly, even in a corpus of over 50,000 rows. This is slower."
    )
    postings: PositiveInt | None = Field(
        default=None,
        description="How many index entries a query reads in such a large corpus. By default, it is measured.",
    )
    rerank: bool = Field(default=False, description="Choose the neighbours with a trained reranker.")
    distinct: bool | None = Field(
        default=None, description="Rank nearly identical targets last. By default, it follows `rerank`."
    )
    candidates: Annotated[int, Field(ge=1, le=1000)] = Field(
        default=30, description="How many search results `rerank` and `distinct` choose from."
    )
    backend: Literal["embedded", "elasticsearch", "opensearch"] = Field(
        default="embedded",
        description=(
            "Where the search runs: `embedded` in this process, or on an `elasticsearch` or `opensearch` server."
        ),
    )
    url: Annotated[str, AfterValidator(checked_url)] | None = Field(
        default=None, description="The server's scheme, host and port. By default, it is read from `GEN_SEARCH_URL`."
    )
    ca_file: Path | None = Field(default=None, description="The CA certificate that signed the server's certificate.")
    ca_fingerprint: Annotated[str, AfterValidator(checked_fingerprint)] | None = Field(
        default=None, description="The SHA-256 fingerprint of the server's certificate, in place of `ca_file`."
    )
    retry_seconds: NonNegativeFloat = Field(
        default=120, description="How long a failed request to the server is retried."
    )
    analyzer: Name | None = Field(
        default=None,
        description=(
            "The server's analyzer. "
            "The default is `kuromoji` for Japanese, `english` for English, `cjk` for Chinese, and otherwise "
            "`standard`."
        ),
    )
    index_prefix: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]{0,99}$")] = Field(
        default="gen", description="The prefix of the indexes that `gen` creates on the server."
    )
    index: Name | None = Field(default=None, description="An existing index, alias or pattern of your own to search.")
    fields: IndexFields = IndexFields()

    @property
    def shows_rows(self) -> bool:
        """Whether the model sees the sources of the neighbours too, as earlier turns of a conversation."""
        return self.show == "rows" and self.k > 0

    @property
    def keeps_distinct(self) -> bool:
        return self.rerank if self.distinct is None else self.distinct

    @property
    def chooses(self) -> bool:
        """Whether the neighbours are picked from `candidates`, and are not just the first hits."""
        return self.rerank or self.keeps_distinct

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.index and self.backend == "embedded":
            raise ValueError("index names one on a server; set backend to elasticsearch or opensearch, or remove it")
        if self.index and (self.corpus or self.analyzer or self.user_dictionary):
            raise ValueError("your index has its own rows and analyzer; remove corpus, analyzer and user_dictionary")
        if self.chooses and self.k > self.candidates:
            raise ValueError(f"k is {self.k}, but there are only {self.candidates} candidates; raise them")
        return self


class Lengths(Section):
    source: Tokens = Field(
        default=256,
        description="How many tokens of the input the model reads. Training fits it to your rows and the time.",
    )
    target: Tokens = Field(
        default=128,
        description="The maximum number of tokens in a target or a prediction. Training raises it if needed.",
    )


class Tokenization(Section):
    """The `tokenizer` section. Training fills in what is left out; a run that lacks a key changes nothing."""

    added_characters: str | None = Field(
        default=None,
        description="Characters to add to the tokenizer. By default, `seq2seq` adds those that it would lose.",
    )
    whitespace: Literal["collapse", "keep", "keep_in_targets"] | None = Field(
        default=None,
        description=(
            "Whether to `collapse` whitespace to one space, `keep` it, or `keep_in_targets` only. "
            "By default, `seq2seq` keeps what the targets need."
        ),
    )

    @property
    def keeps_whitespace(self) -> bool:
        return self.whitespace not in (None, "collapse")


class Lora(Section):
    implied_in_file: ClassVar[dict[str, Any]] = {"r": 16}

    r: NonNegativeInt = Field(
        default=0,
        description="The rank of the LoRA adapters. With 0, LoRA is off. Training turns it on if memory is short.",
    )
    lora_alpha: PositiveInt | None = Field(
        default=None, description="The scale of the adapters. The default is twice `r`."
    )
    lora_dropout: Share = Field(default=0, description="The dropout rate of the adapters.")
    target_modules: Annotated[list[Name], BeforeValidator(as_list)] = Field(
        default=[],
        description="The layers that get adapters, such as `[q, v]`. By default, all linear layers but the head do.",
    )


class Training(Section):
    epochs: NonNegativeFloat = Field(
        default=3,
        description=(
            "How many passes are made over the rows. Training chooses it from the rows and the time. "
            "With 0, the model is stored untrained."
        ),
    )
    max_steps: PositiveInt | None = Field(
        default=None, description="An exact number of steps, which overrides `epochs` and `minutes`."
    )
    minutes: PositiveFloat | None = Field(
        default=None,
        description="The time limit for the whole command. On a CPU it is 30, unless you set the epochs or steps.",
    )
    max_rows: PositiveInt | None = Field(
        default=None,
        description="Train on a random sample of this many rows. By default, only a short `seq2seq` training samples.",
    )
    batch_size: PositiveInt = Field(
        default=16, description="The number of examples in a batch, over all devices. Training may choose another."
    )
    gradient_accumulation_steps: PositiveInt = Field(default=1, description="The number of batches in one update.")
    learning_rate: PositiveFloat | None = Field(
        default=None, description="The peak learning rate. By default, it is chosen for the model."
    )
    decoder_learning_rate: PositiveFloat | None = Field(
        default=None,
        description=(
            "A separate rate for the decoder or the head. "
            "By default, it is chosen for a new one, and otherwise equals `learning_rate`."
        ),
    )
    lr_scheduler_type: Literal[
        "linear", "cosine", "constant", "constant_with_warmup", "inverse_sqrt", "warmup_stable_decay"
    ] = Field(
        default="linear",
        description="The learning rate schedule. Training takes `warmup_stable_decay` when it plans the steps.",
    )
    warmup_steps: NonNegativeFloat = Field(
        default=0.05, description="The number of warm-up steps. A value below 1 is a fraction of all steps."
    )
    weight_decay: NonNegativeFloat = Field(default=0, description="The optimizer's weight decay.")
    max_grad_norm: NonNegativeFloat = Field(default=1, description="The limit for gradient clipping. 0 turns it off.")
    optim: Literal["adamw_torch_fused", "adamw_torch", "adafactor", "sgd"] = Field(
        default="adamw_torch_fused", description="The optimizer."
    )
    label_smoothing_factor: Share = Field(default=0, description="The amount of label smoothing.")
    dropout: Share | None = Field(
        default=None,
        description="The dropout rate. By default it is the model's own, but training often chooses 0 for speed.",
    )
    freeze_embeddings: bool | None = Field(
        default=None, description="Do not train the token embeddings. By default, training decides."
    )
    freeze_layers: NonNegativeInt = Field(
        default=0,
        description="How many of the encoder's lowest layers are not trained. Training raises it if time is short.",
    )
    keep_layers: PositiveInt | None = Field(
        default=None, description="Keep only this many of an encoder's lowest layers. By default, training decides."
    )
    head: bool | None = Field(
        default=None,
        description=(
            "Give an encoder a head that scores all outputs in one pass. This is the default except for `seq2seq`. "
            "With `false`, it gets the copying decoder."
        ),
    )
    head_examples: NonNegativeInt | None = Field(
        default=None,
        description="How many examples a new head is fitted to before fine-tuning. By default, training decides.",
    )
    start_weight: Probability | None = Field(
        default=None,
        description=(
            "With a head, the fraction of the weights from before fine-tuning that is mixed back in. "
            "By default, it is 0 or tuned on dev."
        ),
    )
    stop_at_loss: NonNegativeFloat | None = Field(
        default=None,
        description=(
            "Stop when the training loss is below this, from the second epoch on. By default, training decides. "
            "0 never stops."
        ),
    )
    standardise_encoder: bool | None = Field(
        default=None, description="Standardise the encoder's output for a new copying decoder. Training turns it on."
    )
    drop_labels: bool = Field(
        default=False, description="Allow a training that starts from a run to lose some of that run's labels."
    )
    gradient_checkpointing: bool = Field(
        default=False, description="Save memory by computing the encoder's states twice."
    )
    lora: Lora = Lora()
    bf16: bool | None = Field(
        default=None, description="Compute in bf16. By default, it is on if the hardware supports it."
    )
    fp16: bool = Field(default=False, description="Compute in fp16. It needs CUDA, and does not work with T5.")
    bf16_weights: bool = Field(
        default=False, description="Keep the weights in bf16, which halves their memory. It needs LoRA, or no training."
    )
    eval_steps: NonNegativeInt | None = Field(
        default=None,
        description="The number of steps between evaluations on dev, or 0 for none. By default, training decides.",
    )
    metric_for_best_model: BestMetric = "loss"
    load_best_model_at_end: bool = Field(default=True, description="Keep the best checkpoint instead of the last one.")
    early_stopping_patience: PositiveInt | None = Field(
        default=None, description="Stop after this many evaluations without improvement. By default, training decides."
    )
    save_steps: PositiveInt = Field(default=500, description="The number of steps between checkpoints.")
    save_minutes: PositiveFloat = Field(default=5, description="The maximum time between checkpoints.")
    save_total_limit: PositiveInt = Field(default=2, description="How many checkpoints are kept during training.")
    logging_steps: PositiveInt = Field(default=50, description="The number of steps between log lines.")
    report_to: Annotated[list[str], BeforeValidator(as_list)] = Field(
        default=[],
        description=(
            "Where to log, such as `tensorboard`, which needs the extra of that name and writes to `checkpoints/runs`."
        ),
    )

    @field_validator("report_to")
    @classmethod
    def _without_none(cls, names: list[str]) -> list[str]:
        return [name for name in names if name != "none"]

    @model_validator(mode="after")
    def _one_precision(self) -> Self:
        if self.bf16 and self.fp16:
            raise ValueError("bf16 and fp16 are both on; keep one")
        return self


class Decoding(Section):
    """The `decoding` section. All but the first seven keys go to transformers' `generate` under the same names."""

    engine: Literal["auto", "transformers", "ctranslate2", "onnxruntime"] = Field(
        default="auto", description="The library that runs the model."
    )
    precision: Literal["auto", "fp32", "bf16", "int8"] = Field(
        default="auto", description="The number format for prediction."
    )
    allow_int8: bool | None = Field(
        default=None,
        description="Let `precision: auto` use int8 on a CPU. By default, training allows it if the dev score holds.",
    )
    batch_size: PositiveInt | None = Field(
        default=None, description="The maximum number of rows in a batch. The default is 32, or 256 on CUDA."
    )
    batch_tokens: PositiveInt | None = Field(
        default=None,
        description=(
            "The maximum number of input tokens in a batch. The default is 4,096, or 8,192 on MPS and 32,768 on CUDA."
        ),
    )
    max_characters: PositiveInt | None = Field(
        default=None,
        description="The character limit of a `seq2seq` prediction. A row's own `max_characters` overrides it.",
    )
    n_best: Annotated[int, Field(ge=1, le=100)] | None = Field(
        default=None, description="Add up to this many `alternatives` to each `seq2seq` prediction."
    )
    num_beams: PositiveInt | None = Field(
        default=None, description="The number of beams. The default is 4, or 1 with sampling."
    )
    early_stopping: bool | Literal["never"] | None = Field(
        default=None,
        description=(
            "End the search when `num_beams` texts are complete. "
            "Training turns it on for 1,000 or more rows with short targets."
        ),
    )
    length_penalty: float | None = None
    max_new_tokens: PositiveInt | None = Field(
        default=None, description="The token limit of a prediction. The default is `lengths.target`."
    )
    min_new_tokens: NonNegativeInt | None = None
    max_length: Annotated[int, Field(ge=2)] | None = None
    min_length: NonNegativeInt | None = None
    max_time: PositiveFloat | None = None
    do_sample: bool = Field(default=False, description="Sample the tokens at random, following `seed`.")
    temperature: PositiveFloat | None = None
    top_k: NonNegativeInt | None = None
    top_p: Probability | None = None
    min_p: Probability | None = None
    typical_p: Annotated[float, Field(gt=0, le=1)] | None = None
    epsilon_cutoff: Share | None = None
    eta_cutoff: Share | None = None
    no_repeat_ngram_size: NonNegativeInt | None = None
    encoder_no_repeat_ngram_size: NonNegativeInt | None = None
    repetition_penalty: PositiveFloat | None = None
    encoder_repetition_penalty: PositiveFloat | None = None
    exponential_decay_length_penalty: tuple[NonNegativeInt, float] | None = None
    bad_words_ids: list[list[NonNegativeInt]] | None = None
    sequence_bias: list[tuple[list[NonNegativeInt], float]] | None = None
    suppress_tokens: list[NonNegativeInt] | None = None
    begin_suppress_tokens: list[NonNegativeInt] | None = None
    forced_bos_token_id: NonNegativeInt | None = None
    forced_eos_token_id: NonNegativeInt | None = None
    renormalize_logits: bool = Field(
        default=True, description="Share the probability of banned tokens among the others."
    )
    remove_invalid_values: bool | None = None
    use_cache: bool | None = None


class ReviewSettings(Section):
    """The `review` section, which marks the predictions that a person should check."""

    precision: Annotated[float, Field(gt=0, lt=1)] | None = Field(
        default=None,
        description=(
            "The fraction of the accepted rows that must be correct, such as 0.95. "
            "All other rows get `needs_review: true`."
        ),
    )
    threshold: Probability | None = Field(
        default=None,
        description="Accept the rows with at least this `confidence`. By default, it follows from `review.precision`.",
    )
    min_score: Annotated[float, Field(gt=1, le=100)] | None = Field(
        default=None,
        description=(
            "A row counts as correct if its main metric reaches this, such as 50. By default, it must be exactly right."
        ),
    )

    @property
    def is_on(self) -> bool:
        return self.precision is not None or self.threshold is not None


class Config(Section):
    """The settings of one job. A task adds a section of its own in a subclass.

    Example:
        >>> config = Config(task="seq2seq", model="t5", output="run", data={"train": "rows.jsonl"})
        >>> config.updated({"retrieval.k": "3"}).retrieval.k, config.retrieval.k
        (3, 0)
    """

    generates: ClassVar[bool] = False  # whether predictions are free text, which any engine can write
    steers_text: ClassVar[bool] = False  # whether `decoding.max_characters` and `decoding.n_best` apply
    stored_files: ClassVar[tuple[str, ...]] = ()  # keys of files whose content a run keeps, and an override replaces
    fixed_keys: ClassVar[tuple[str, ...]] = ()  # of the task's section, which no override of a run may change
    head_kind: ClassVar[HeadKind | None] = None  # the head that an encoder gets, if the task has one
    reads_pairs: ClassVar[bool] = False  # a new copying decoder is then told where the second text repeats the first

    task: str = Field(
        description="`seq2seq`, `classify`, `ner`, `qa`, `extract`, `match`, or a task from an installed package."
    )
    model: Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, Path) else name)] = Field(
        description="A model name on the Hugging Face hub, a model folder, or an earlier run."
    )
    output: Path = Field(description="The folder in which the run is stored.")
    language: Language = Field(
        default="en", description="The language of the input, such as `ja`. Training detects it if you leave it out."
    )
    target_language: Language | None = Field(
        default=None,
        description=(
            "The language of a translation. "
            "If both languages are left out, it is detected for targets in another script."
        ),
    )
    seed: Annotated[int, Field(ge=0, lt=2**32)] = Field(
        default=0, description="The random seed for training and sampling. It does not change the hold-out."
    )
    device: Literal["auto", "cpu", "cuda", "mps"] = Field(
        default="auto", description="Where the model runs. `auto` takes the first available of `cuda`, `mps` and `cpu`."
    )
    trust_remote_code: bool = Field(
        default=False,
        description=(
            "Run the Python code that comes with a model. A run's stored value is ignored, so repeat it as an override."
        ),
    )
    data: Data
    retrieval: Retrieval = Retrieval()
    lengths: Lengths = Lengths()
    tokenizer: Tokenization = Tokenization()
    training: Training = Training()
    decoding: Decoding = Decoding()
    review: ReviewSettings = ReviewSettings()

    @property
    def written_language(self) -> str:
        return self.target_language or self.language

    @property
    def is_trained(self) -> bool:
        """Whether the model is trained, and not used as it is."""
        return bool(self.training.epochs or self.training.max_steps)

    @property
    def prefers_head(self) -> bool:
        """Whether an encoder gets the task's head by default. Otherwise it gets the copying decoder."""
        return self.head_kind is not None

    @property
    def proposed_spans(self) -> tuple[list[str], bool]:
        """The labels for which a model with a decoder proposes spans, and whether those spans may overlap."""
        return [], False

    @property
    def token_columns(self) -> Any:
        """The `word` and `tag` columns of a file with one token on each line, if the task lets the user name them."""
        return None

    @property
    def tag_names(self) -> Sequence[str]:
        """The tags that numbers stand for in such a file."""
        return ()

    def has_set(self, key: str) -> bool:
        """Return whether a key path was given, and did not just take its default."""
        section: Any = self
        for name in key.split("."):
            if name not in section.model_fields_set:
                return False
            section = getattr(section, name)
        return True

    def value(self, key: str) -> Any:
        """Return the value at a key path, such as `retrieval.k`."""
        return attrgetter(key)(self)

    def updated(self, values: Mapping[str, Any]) -> Self:
        """Return a validated copy of the config with other values.

        Args:
            values: the new values by key path, such as `{"retrieval.k": 3}`.

        Returns:
            The new config. `has_set` is true for the given keys, and unchanged for the others.

        Raises:
            GenError: if the result is not a valid config.
        """
        if not values:
            return self
        settings = self.model_dump(exclude_unset=True)
        for key, value in values.items():
            *parents, name = key.split(".")
            section: Any = self
            dumped = settings
            for parent in parents:
                section = getattr(section, parent)
                dumped = dumped.setdefault(parent, section.model_dump(exclude_unset=True))
            dumped[name] = value
        try:
            return self.model_validate(settings)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise GenError(f"{place}: {problem['msg'].removeprefix('Value error, ')}.") from error

    def files_to_store(self) -> list[Path]:
        """Return the files whose content a run keeps, such as a dictionary."""
        return [path for key in self.stored_files if (path := self.value(key))]

    def files(self) -> list[Path]:
        """Return every input file that the config names."""
        data = self.data
        retrieval = self.retrieval
        lists = [data.train, data.dev, data.test, retrieval.corpus, [retrieval.user_dictionary, retrieval.ca_file]]
        return [path for paths in lists for path in paths or [] if path] + self.files_to_store()


def key_paths(section: type[Section], prefix: str = "") -> Iterator[str]:
    """Yield the path of every key and section inside a section, such as `training.lora` and `training.lora.r`."""
    for key, field in section.model_fields.items():
        yield prefix + key
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from key_paths(field.annotation, f"{prefix}{key}.")
