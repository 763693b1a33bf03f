# Sets and clears the bits of modeguard_config { set_mask, clear_mask } on directories.
define_policy modeguard {
    status_manager = modeguard;
    default_action = modeguard.enforce_mode;
    default_lru_sort_attr = last_mod;
    scope { type == directory }
}
