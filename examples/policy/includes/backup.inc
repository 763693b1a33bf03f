# Copies what is new or has changed to the archive, and releases nothing.
define_policy backup_archive {
    status_manager = backup(archive);
    default_action = lhsm.archive;
    default_lru_sort_attr = last_mod;
    scope { type != directory and (status == new or status == modified) }
}

# Makes the archive forget deleted files. rm_time is how long it has known of the deletion.
define_policy backup_remove {
    status_manager = backup(removed);
    default_action = lhsm.remove;
    default_lru_sort_attr = rm_time;
    scope { type != directory }
}
