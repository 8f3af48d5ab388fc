"""Settings from config.toml, the project's folder, and the stated limits."""

from switchboard.common import limits
from switchboard.common.config.settings import Settings, dotenv_of, load_config
from switchboard.common.paths import STATE, project_dir
from switchboard.common.secrets.key_files import is_key_file_name

__all__ = ["STATE", "Settings", "dotenv_of", "is_key_file_name", "limits", "load_config", "project_dir"]
