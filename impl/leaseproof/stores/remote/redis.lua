-- Takes a batch of steps on the hash KEYS[1]. A lease's field is "l" and its name, and holds the
-- microsecond at which its span began, a space and its record. Its value's field starts with "v".
-- ARGV: identity, marker, time or "", count of steps, five words a step, then the user's commands,
-- each after its length.
local key, count = KEYS[1], tonumber(ARGV[4])
local now = ARGV[3]
if now == '' then
  local time = redis.call('TIME')
  now = time[1] .. string.sub('00000' .. time[2], -6)
end
local fields = {'l'}
for n = 1, count do fields[n + 1] = ARGV[5 * n + 1] end
local stored = redis.call('HMGET', key, unpack(fields))
-- A restart changes the replication id, and so does a spell as a replica.
local info = redis.call('INFO', 'replication')
local _, label = string.find(info, 'master_replid:', 1, true)
local identity = string.sub(info, label + 1, label + 40)
if identity ~= ARGV[1] or (stored[1] or '') ~= ARGV[2] then
  return {now, 0, identity, stored[1] or ''}
end

-- The reply has the time, 1 (or 2 if any step swapped), and the steps that did not swap.
local reply, writes, size, time, landed = {now, 1}, {}, 0, tonumber(now), false
for n = 1, count do
  local at, there = 5 * n, stored[n + 1] or ''
  local kind, field, not_after = ARGV[at], ARGV[at + 1], ARGV[at + 3]
  if kind == 'look' or kind == 'read' or there ~= ARGV[at + 2]
      or (not_after ~= '' and time >= tonumber(not_after)) then
    local value = kind == 'read' and redis.call('HGET', key, 'v' .. string.sub(field, 2))
    reply[#reply + 1] = {n - 1, there, value}
  else
    local record = ARGV[at + 4]
    if kind == 'begin' then
      record = now .. ' ' .. record
    elseif kind == 'write' then  -- a record has no line break, so the value follows one
      local split = string.find(record, '\n', 1, true)
      writes[size + 1], writes[size + 2] = 'v' .. string.sub(field, 2), string.sub(record, split + 1)
      record, size = string.sub(record, 1, split - 1), size + 2
    end
    writes[size + 1], writes[size + 2], size, landed = field, record, size + 2, true
  end
end
if landed then
  reply[2] = 2
  redis.call('HSET', key, unpack(writes))
  local at = 5 * count + 5
  while at <= #ARGV do
    local last = at + tonumber(ARGV[at])
    local answer = redis.pcall(unpack(ARGV, at + 1, last))
    reply[#reply + 1] = answer
    if type(answer) == 'table' and answer.err then break end
    at = last + 1
  end
end
return reply
