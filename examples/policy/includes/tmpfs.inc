# Deletes anything but directories, least recently used first.
define_policy cleanup {
    default_action = common.unlink;
    default_lru_sort_attr = last_access;
    scope { type != directory }
}
