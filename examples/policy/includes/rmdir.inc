# Deletes directories. That fails unless they are empty, so give its rules dircount == 0.
define_policy rmdir {
    default_action = common.rmdir;
    default_lru_sort_attr = last_mod;
    scope { type == directory }
}
