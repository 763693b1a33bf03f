-- Slurm's burst buffer hooks, for Slurm 21.08 to 26.05 and Lua 5.1 to 5.4. Later releases of Slurm
-- only append arguments, so each hook names those of 21.08.
--
-- job_process and paths run inside slurmctld, and only parse. The others run in a process of their
-- own, and start `millrace slurm hook`.

local function load_function(name)
    local found, problem = package.loadlib(installed.module, name)
    if not found then
        slurm.log_error("millrace: %s", tostring(problem))
    end
    return found
end

local function check(script_file)
    local parse = load_function("millrace_check")
    local file = parse and io.open(script_file, "rb")
    if not file then
        return true
    end
    local script = file:read("*a")
    file:close()
    return parse(script or "")
end

-- A failed hook would hold the job, and only an administrator could release it. So trouble is
-- logged, and the job itself finds out on its node that it was not staged.
local function run(hook, job_id, script_file)
    local start = load_function("millrace_run")
    if start then
        local ok, output = start(installed.program, "-c", installed.config, "slurm", "hook", hook,
                                 tostring(job_id), script_file)
        if not ok then
            slurm.log_error("millrace: %s of job %s: %s", hook, tostring(job_id), output)
        end
    end
    return slurm.SUCCESS
end

local function nothing_to_do()
    return slurm.SUCCESS
end

function slurm_bb_job_process(script_file)
    local ok, problem = check(script_file)
    if not ok then
        return slurm.ERROR, problem
    end
    return slurm.SUCCESS
end

-- These only tell a node that was not reached to warn, or to stop a strict job. The job's id keeps
-- them from applying to jobs that this one submits. srun merges the variables of a heterogeneous
-- job's components, of which there are at most 128 with consecutive ids, so each has its own name.
function slurm_bb_paths(job_id, script_file, path_file)
    local _, _, stages, _, is_strict = check(script_file)
    local file = stages and io.open(path_file, "a")
    if file then
        file:write(string.format("MILLRACE_%sJOB_%d=%s\n", is_strict and "STRICT_" or "",
                                 tonumber(job_id) % 128, job_id))
        file:close()
    end
    return slurm.SUCCESS
end

function slurm_bb_data_in(job_id, script_file)
    return run("data_in", job_id, script_file)
end

function slurm_bb_pre_run(job_id, script_file)
    return run("pre_run", job_id, script_file)
end

function slurm_bb_data_out(job_id, script_file)
    return run("data_out", job_id, script_file)
end

function slurm_bb_job_teardown(job_id, script_file)
    return run("teardown", job_id, script_file)
end

-- Before Slurm 23.02 it is not told who is asking, so it gives only totals.
function slurm_bb_get_status()
    local start = load_function("millrace_run")
    if not start then
        return slurm.SUCCESS, "millrace: its module cannot be loaded; see slurmctld's log\n"
    end
    local _, output = start(installed.program, "-c", installed.config, "slurm", "status")
    return slurm.SUCCESS, output
end

slurm_bb_pools = nothing_to_do
slurm_bb_setup = nothing_to_do
slurm_bb_real_size = nothing_to_do
slurm_bb_post_run = nothing_to_do
slurm_bb_test_data_in = nothing_to_do
slurm_bb_test_data_out = nothing_to_do
