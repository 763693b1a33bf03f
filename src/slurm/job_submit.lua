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
-- ESLURM_INVALID_BURST_BUFFER_REQUEST. Some clients show only the code's text, not the message.
local INVALID_REQUEST = 2094
local FURTHER_DOWN = "#PCC # the directives are further down"
local CRON_SCRIPT = "^(#!/bin/sh\n# This job was submitted through scrontab\n.*\n)([^\n]+\n)$"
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

-- Where the shell's comment starts in a line, if it has one.
local function find_comment(line)
    local quote, is_escaped
    for at = 1, #line do
        local letter = line:sub(at, at)
        if is_escaped then
            is_escaped = false
        elseif letter == "\\" and quote ~= "'" then
            is_escaped = true
        elseif quote then
            quote = letter ~= quote and quote or nil
        elseif letter == "'" or letter == '"' then
            quote = letter
        elseif line:find("^[ \t]#", at) then
            return at
        end
    end
end

-- scrontab drops comment lines and has no --bb. So an entry's directives are a comment after its
-- command, which is the script's last line, and here each gets a line of its own. Says whether
-- there were any.
local function unfold_cron_directives(job)
    local head, command = (job.script or ""):match(CRON_SCRIPT)
    local at = command and find_comment(command)
    if at and command:find("^.#PCC", at) then
        job.script = head .. command:sub(1, at - 1) .. command:sub(at):gsub("[ \t]#PCC", "\n#PCC")
        return true
    end
end

-- The option's lines are checked as if they followed the script's. No user would look there.
local function locate(message, script)
    local lines = script == "" and 0 or 1 + select(2, script:gsub("\r\n", "\n"):gsub("[\r\n]", ""))
    return (message:gsub("^script:(%d+)", function(line)
        return tonumber(line) > lines and "--bb" or nil
    end))
end

local function review(job)
    if not writers then
        find_writers()
    end
    local is_cron = unfold_cron_directives(job)

    local text, option = job.script or "", job.burst_buffer
    if option and option ~= "" then
        text = text == "" and option or text .. "\n" .. option
    end
    local nodes = job.min_nodes and job.min_nodes ~= NO_VALUE and job.min_nodes or 1
    local ok, message, stages, writes = check(text, string.format("%d", nodes))
    if not ok and is_cron and not check(text) then
        -- scrontab drops this hook's message, but shows that of the burst buffer's own check.
        add_line(job, FURTHER_DOWN)
        return slurm.SUCCESS
    elseif not ok then
        slurm.log_user("millrace: %s", locate(message, job.script or ""))
        return INVALID_REQUEST
    end
    for warning in message:gmatch("[^\n]+") do
        slurm.log_user("millrace: warning: %s", locate(warning, job.script or ""))
    end

    -- Slurm refuses burst buffers to root. And it would take a line that is added to a later
    -- component of a heterogeneous job in place of that component's lines in the script. Such a
    -- component starts only with the first, which is held.
    local offset = job.het_job_offset or 0
    local is_later_component = offset > 0 and offset ~= NO_VALUE
    if job.user_id ~= 0 and (option or not is_later_component) then
        if writers[job.user_id] and (job.dependency or "") ~= "" then
            add_line(job, "#PCC --after=" .. job.dependency:gsub("[^%w:,?+_]", ""))
        end
        -- Slurm calls the hooks only for a line in the script's header, and shows no others.
        if stages and not is_later_component and select(6, check(job.script or "")) == false then
            add_line(job, FURTHER_DOWN)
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
