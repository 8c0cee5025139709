"""The settings that all tasks share. docs/config.md explains each, and a test holds the two together."""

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
    """Let one value stand for a list of one."""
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
    train: Annotated[list[Path], BeforeValidator(as_list)] = []  # only a model that is not trained needs none
    weights: Annotated[list[Annotated[float, Field(gt=0, le=100)]], BeforeValidator(as_list)] | None = None
    dev: Paths | None = None
    test: Paths | None = None
    fields: dict[str, str] = {}
    templates: dict[str, Annotated[str, AfterValidator(checked_template)]] = {}
    columns: Annotated[list[Name], BeforeValidator(as_list)] | None = None  # of a table with no header
    format: str | None = None
    encoding: Annotated[str | dict[str, str], AfterValidator(_check_encodings)] = "utf-8"  # for all files, or for each
    hold_out: Share = 0.1

    def encoding_of(self, path: Path) -> str:
        if isinstance(self.encoding, str):
            return self.encoding
        return next((each for name, each in self.encoding.items() if Path(name).resolve() == path.resolve()), "utf-8")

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
    source: Name = "source"
    target: Name = "target"
    same: Name | None = None
    earlier: Name | None = None


class Retrieval(Section):
    implied_in_file: ClassVar[dict[str, Any]] = {"k": 3}

    k: NonNegativeInt = 0
    separator: Name = " "
    show: Literal["targets", "rows"] = "targets"
    user_dictionary: Path | None = None
    corpus: Paths | None = None
    same: Name | None = None
    earlier: Name | None = None
    exact: bool = False
    postings: PositiveInt | None = None
    rerank: bool = False
    distinct: bool | None = None
    candidates: Annotated[int, Field(ge=1, le=1000)] = 30
    backend: Literal["embedded", "elasticsearch", "opensearch"] = "embedded"
    url: Annotated[str, AfterValidator(checked_url)] | None = None
    ca_file: Path | None = None
    ca_fingerprint: Annotated[str, AfterValidator(checked_fingerprint)] | None = None
    retry_seconds: NonNegativeFloat = 120
    analyzer: Name | None = None
    index_prefix: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]{0,99}$")] = "gen"
    index: Name | None = None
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
    source: Tokens = 256
    target: Tokens = 128


class Tokenization(Section):
    """The `tokenizer` section. Training fills in what is left out; a run that lacks a key changes nothing."""

    added_characters: str | None = None
    whitespace: Literal["collapse", "keep", "keep_in_targets"] | None = None

    @property
    def keeps_whitespace(self) -> bool:
        return self.whitespace not in (None, "collapse")


class Lora(Section):
    implied_in_file: ClassVar[dict[str, Any]] = {"r": 16}

    r: NonNegativeInt = 0
    lora_alpha: PositiveInt | None = None
    lora_dropout: Share = 0
    target_modules: Annotated[list[Name], BeforeValidator(as_list)] = []


class Training(Section):
    epochs: NonNegativeFloat = 3
    max_steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    max_rows: PositiveInt | None = None
    batch_size: PositiveInt = 16
    gradient_accumulation_steps: PositiveInt = 1
    learning_rate: PositiveFloat | None = None
    decoder_learning_rate: PositiveFloat | None = None
    lr_scheduler_type: Literal[
        "linear", "cosine", "constant", "constant_with_warmup", "inverse_sqrt", "warmup_stable_decay"
    ] = "linear"
    warmup_steps: NonNegativeFloat = 0.05
    weight_decay: NonNegativeFloat = 0
    max_grad_norm: NonNegativeFloat = 1
    optim: Literal["adamw_torch_fused", "adamw_torch", "adafactor", "sgd"] = "adamw_torch_fused"
    label_smoothing_factor: Share = 0
    dropout: Share | None = None
    freeze_embeddings: bool | None = None
    freeze_layers: NonNegativeInt = 0
    keep_layers: PositiveInt | None = None
    head: bool | None = None
    head_examples: NonNegativeInt | None = None
    start_weight: Probability | None = None
    stop_at_loss: NonNegativeFloat | None = None
    standardise_encoder: bool | None = None
    drop_labels: bool = False
    gradient_checkpointing: bool = False
    lora: Lora = Lora()
    bf16: bool | None = None
    fp16: bool = False
    bf16_weights: bool = False
    eval_steps: NonNegativeInt | None = None
    metric_for_best_model: str = "loss"
    load_best_model_at_end: bool = True
    early_stopping_patience: PositiveInt | None = None
    save_steps: PositiveInt = 500
    save_minutes: PositiveFloat = 5
    save_total_limit: PositiveInt = 2
    logging_steps: PositiveInt = 50
    report_to: Annotated[list[str], BeforeValidator(as_list)] = []

    @field_validator("report_to")
    @classmethod
    def _none_means_nobody(cls, names: list[str]) -> list[str]:
        return [name for name in names if name != "none"]

    @model_validator(mode="after")
    def _one_precision(self) -> Self:
        if self.bf16 and self.fp16:
            raise ValueError("bf16 and fp16 are both on; keep one")
        return self


class Decoding(Section):
    """The `decoding` section. All but the first seven keys go to transformers' `generate` under the same names."""

    engine: Literal["auto", "transformers", "ctranslate2", "onnxruntime"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "int8"] = "auto"
    allow_int8: bool | None = None
    batch_size: PositiveInt | None = None
    batch_tokens: PositiveInt | None = None
    max_characters: PositiveInt | None = None
    n_best: Annotated[int, Field(ge=1, le=100)] | None = None
    num_beams: PositiveInt | None = None
    early_stopping: bool | Literal["never"] | None = None
    length_penalty: float | None = None
    max_new_tokens: PositiveInt | None = None
    min_new_tokens: NonNegativeInt | None = None
    max_length: Annotated[int, Field(ge=2)] | None = None
    min_length: NonNegativeInt | None = None
    max_time: PositiveFloat | None = None
    do_sample: bool = False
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
    renormalize_logits: bool = True
    remove_invalid_values: bool | None = None
    use_cache: bool | None = None


class ReviewSettings(Section):
    """The `review` section, which marks the predictions that a person should check."""

    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    threshold: Probability | None = None
    min_score: Annotated[float, Field(gt=1, le=100)] | None = None  # above 1, so that a fraction is refused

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

    generates: ClassVar[bool] = False  # free text, which any engine can write
    steers_text: ClassVar[bool] = False  # by `decoding.max_characters` and `decoding.n_best`
    stored_files: ClassVar[tuple[str, ...]] = ()  # keys of files whose content a run keeps, and an override replaces
    fixed_keys: ClassVar[tuple[str, ...]] = ()  # of the task's section, which no override of a run may change
    head_kind: ClassVar[HeadKind | None] = None  # the head that an encoder gets, if the task has one
    reads_pairs: ClassVar[bool] = False  # a new copying decoder is then told where the second text repeats the first

    task: str
    model: Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, Path) else name)]
    output: Path
    language: Language = "en"
    target_language: Language | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    trust_remote_code: bool = False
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
        """Whether a key path was given, and did not just take its default."""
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
        return [path for key in self.stored_files if (path := attrgetter(key)(self))]

    def files(self) -> list[Path]:
        """Every file that the config names to be read."""
        data, retrieval = self.data, self.retrieval
        lists = [data.train, data.dev, data.test, retrieval.corpus, [retrieval.user_dictionary, retrieval.ca_file]]
        return [path for paths in lists for path in paths or [] if path] + self.files_to_store()


def key_paths(section: type[Section], prefix: str = "") -> Iterator[str]:
    """Yield the path of every key and section inside a section, such as `training.lora` and `training.lora.r`."""
    for key, field in section.model_fields.items():
        yield prefix + key
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from key_paths(field.annotation, f"{prefix}{key}.")
