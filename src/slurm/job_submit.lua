-- Runs the site's own job_submit.site.lua, if there is one, and then millrace's part: it refuses
-- bad directives, shows warnings, and makes a job that follows another wait until that job's
-- output is written back.

slurm_job_submit, slurm_job_modify = nil, nil
local site_file = io.open(installed.site_script, "r")
if site_file then
    site_file:close()
    dofile(installed.site_script)
end
local site_submit, site_modify = slurm_job_submit, slurm_job_modify

local check, problem = package.loadlib(installed.module, "millrace_check")
if not check then
    slurm.log_error("millrace: %s", tostring(problem))
end

local NO_VALUE = 0xfffffffe
local writers -- the users who may have a job with output to write back

-- Only here, right after loading, is slurm.jobs sure to be current.
local function find_writers()
    writers = {}
    for _, job in pairs(slurm.jobs or {}) do
        if (job.burst_buffer or ""):find("#PCC", 1, true) then
            writers[job.user_id] = true
        end
    end
end

-- For a job without a burst buffer, afterburstbuffer means no more than these kinds already do.
local function also_wait_for_output(job)
    local dependency, ids = job.dependency or "", ""
    if dependency:find("?", 1, true) or dependency:lower():find("afterburstbuffer", 1, true) then
        return
    end
    for part in dependency:gmatch("[^,]+") do
        local kind, list = part:lower():match("^(%a+):([%d_:]+)$")
        if kind == "afterok" or kind == "afterany" or kind == "afternotok" then
            ids = ids .. ":" .. list
        end
    end
    if ids ~= "" then
        job.dependency = dependency .. ",afterburstbuffer" .. ids
    end
end

local function add_line(job, line)
    local present = job.burst_buffer
    job.burst_buffer = present and present ~= "" and present .. "\n" .. line or line
end

local function review(job)
    if not writers then
        find_writers()
    end

    local text, option = job.script or "", job.burst_buffer
    if option and option ~= "" then
        text = text == "" and option or text .. "\n" .. option
    end
    local nodes = job.min_nodes and job.min_nodes ~= NO_VALUE and job.min_nodes or 1
    local ok, message, stages, writes, _, triggers_slurm = check(text, string.format("%d", nodes))
    if not ok then
        slurm.log_user("millrace: %s", message)
        return slurm.ERROR
    end
    for warning in message:gmatch("[^\n]+") do
        slurm.log_user("millrace: warning: %s", warning)
    end

    -- Slurm refuses burst buffers to root.
    if job.user_id ~= 0 then
        if writers[job.user_id] and (job.dependency or "") ~= "" then
            add_line(job, "#PCC --after=" .. job.dependency:gsub("[^%w:,?+_]", ""))
        end
        if stages and not triggers_slurm and not option then
            add_line(job, "#PCC # the directives are further down")
        end
    end
    also_wait_for_output(job)
    writers[job.user_id] = writers[job.user_id] or writes
    return slurm.SUCCESS
end

function slurm_job_submit(job, partitions, submit_uid)
    local result = site_submit and site_submit(job, partitions, submit_uid) or slurm.SUCCESS
    if result ~= slurm.SUCCESS or not check then
        return result
    end
    return review(job)
end

function slurm_job_modify(request, ...)
    local result = site_modify and site_modify(request, ...) or slurm.SUCCESS
    if result == slurm.SUCCESS then
        also_wait_for_output(request)
    end
    return result
end

return slurm.SUCCESS
