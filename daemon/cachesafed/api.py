"""The operations and types that the command line may use. CI checks that it imports nothing else."""

lazy from cachesafed.config import STOCK_BUDGET, STOCK_MARKER, ConfigError, parse_config
lazy from cachesafed.cut.notice import NOTICE_PATTERN, REPEAT_PREFIX, get_call_subject
lazy from cachesafed.cut.stock import apply_stock_cut
lazy from cachesafed.dialects import UnknownHarnessError, get_dialect, list_dialects
lazy from cachesafed.dialects.dialect import CompactionPolicy, get_argument
lazy from cachesafed.dialects.dsh import escape_directory_name as escape_dsh_directory_name
lazy from cachesafed.dry_run import DeliveryTracker, DryRun, is_read_back
lazy from cachesafed.maintenance import (
    apply_collection,
    check_ledger,
    has_ledger,
    list_session_cuts,
    list_session_ids,
    list_state_files,
    open_audits,
    plan_collection,
    read_inventory,
)
lazy from cachesafed.repeats.naming import name_call
lazy from cachesafed.rules.admission import CHARS_PER_TOKEN
lazy from cachesafed.rules.focus import MAX_ASSISTANT_CHARS
lazy from cachesafed.rules.retention import LogReferences, RetentionReason, RetentionVerdict, SessionRecord
lazy from cachesafed.store.atomic import replace_file
lazy from cachesafed.store.audits import AuditRecord
lazy from cachesafed.store.cuts import ListedCut
lazy from cachesafed.store.database import FILE_NAME as LEDGER_FILE
lazy from cachesafed.store.database import (
    LedgerError,
    SchemaVersionError,
    is_wal_index_error,
    list_corruption_warnings,
)
lazy from cachesafed.store.gc_queries import Inventory
lazy from cachesafed.store.lock import read_lock_owner_socket
lazy from cachesafed.store.log_locations import Location, get_birth_time_ns, get_identity
lazy from cachesafed.store.originals import DIGEST_CHARS, Originals, compute_digest, find_digests
lazy from cachesafed.store.pause import is_paused, set_paused
lazy from cachesafed.transport.decoding import decode_well_formed
lazy from cachesafed.transport.framing import LineBuffer

__all__ = [
    "CHARS_PER_TOKEN",
    "DIGEST_CHARS",
    "LEDGER_FILE",
    "MAX_ASSISTANT_CHARS",
    "NOTICE_PATTERN",
    "REPEAT_PREFIX",
    "STOCK_BUDGET",
    "STOCK_MARKER",
    "AuditRecord",
    "CompactionPolicy",
    "ConfigError",
    "DeliveryTracker",
    "DryRun",
    "Inventory",
    "LedgerError",
    "LineBuffer",
    "ListedCut",
    "Location",
    "LogReferences",
    "Originals",
    "RetentionReason",
    "RetentionVerdict",
    "SchemaVersionError",
    "SessionRecord",
    "UnknownHarnessError",
    "apply_collection",
    "apply_stock_cut",
    "check_ledger",
    "compute_digest",
    "decode_well_formed",
    "escape_dsh_directory_name",
    "find_digests",
    "get_argument",
    "get_birth_time_ns",
    "get_call_subject",
    "get_dialect",
    "get_identity",
    "has_ledger",
    "is_paused",
    "is_read_back",
    "is_wal_index_error",
    "list_corruption_warnings",
    "list_dialects",
    "list_session_cuts",
    "list_session_ids",
    "list_state_files",
    "name_call",
    "open_audits",
    "parse_config",
    "plan_collection",
    "read_inventory",
    "read_lock_owner_socket",
    "replace_file",
    "set_paused",
]
