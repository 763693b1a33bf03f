-- Times the hooks that run inside slurmctld, and prints the slowest one's mean in milliseconds.
--
--   hooks.lua SLURM_DIR SCRIPT PATH_FILE ROUNDS
--
-- Like Slurm, it loads burst_buffer.lua anew for each call, and job_submit.lua once.

local slurm_dir, script_file, path_file, rounds = arg[1], arg[2], arg[3], tonumber(arg[4])
slurm = {SUCCESS = 0, ERROR = -1, log_user = print, log_error = print, jobs = {}}
local script = assert(io.open(script_file)):read("*a")
dofile(slurm_dir .. "/job_submit.lua")

local hooks = {
    function()
        return slurm_job_submit({script = script, user_id = 1000, min_nodes = 1}, {}, 1000)
    end,
    function()
        dofile(slurm_dir .. "/burst_buffer.lua")
        return slurm_bb_job_process(script_file)
    end,
    function()
        dofile(slurm_dir .. "/burst_buffer.lua")
        return slurm_bb_paths("7", script_file, path_file)
    end,
}

local slowest = 0
for _, hook in ipairs(hooks) do
    local start = os.clock()
    for _ = 1, rounds do
        assert(hook() == slurm.SUCCESS)
    end
    slowest = math.max(slowest, (os.clock() - start) * 1000 / rounds)
end
print(slowest)
