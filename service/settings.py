"""Settings, from flags and NEXTEDGE_* variables."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from ..models.graphnets.history.kinds import EncoderKind, TrainingConfiguration
from ..storage import limits
from ..storage.errors import InputError
from ..storage.feedback import Role


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _pairs(value: Any) -> Any:
    return dict(part.partition("=")[::2] for part in _split(value)) if isinstance(value, str) else value


Names = Annotated[list[str], NoDecode, BeforeValidator(_split)]
Roles = Annotated[dict[str, Role], NoDecode, BeforeValidator(_pairs)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NEXTEDGE_", env_ignore_empty=True, frozen=True)

    store: str = Field("./nextedge-data", repr=False)
    snapshots: Path | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    api_key: SecretStr | None = None
    ingest_key: SecretStr | None = None
    read_key: SecretStr | None = None
    cors_origins: Names = []

    event_types: Roles = {}
    features: int | None = Field(default=None, ge=0, le=limits.FEATURES)
    max_edges: int | None = Field(default=None, ge=1_000, le=1_000_000_000)
    retention_days: Positive | None = None

    run_jobs: bool = True
    auto_train: bool = True
    train_events: int = Field(10_000, ge=1)
    train_seconds: Positive = 3_600.0
    churn_days: Annotated[Positive, Field(le=36_500)] = 7.0

    encoder: EncoderKind | None = None
    sequence: bool = False
    device: str = "cpu"

    def horizon(self, now: float) -> float:
        """The time before which retention drops events."""
        return now - self.retention_days * 86_400 if self.retention_days else 0.0

    @property
    def networks(self) -> TrainingConfiguration:
        return TrainingConfiguration(self.encoder, self.sequence, self.device)


def load_settings(**flags: Any) -> Settings:
    """A flag that is None was not given, and leaves its variable or default in force."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise InputError(f"{name} (NEXTEDGE_{name.upper()}): {first['msg']}") from None
