# Copies new and changed files to the archive.
define_policy archive {
    status_manager = lhsm(archive);
    default_action = lhsm.archive;
    default_lru_sort_attr = last_mod;
    scope { type != directory and (status == new or status == modified) and no_archive == no }
}

# Frees the room of files whose copy is current, least recently used first.
define_policy release {
    status_manager = lhsm(release);
    default_action = lhsm.release;
    default_lru_sort_attr = last_access;
    scope { type == file and status == synchro and no_release == no }
}

# Makes the archive forget deleted files. rm_time is how long it has known of the deletion.
define_policy remove {
    status_manager = lhsm(removed);
    default_action = lhsm.remove;
    default_lru_sort_attr = rm_time;
    scope { type != directory }
}
