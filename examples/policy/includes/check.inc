# Reads files, and fails on one whose data has changed though its size and times have not.
define_policy checksum {
    status_manager = checker;
    default_action = checker.checksum;
    default_lru_sort_attr = last_check;
    scope { type == file }
}
