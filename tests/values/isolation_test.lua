-- luacheck: globals SETTING OTHER BROKEN HANDLE fresh helper
local isolation = require("ranklab.isolation")
local lu = require("luaunit")
local support = require("support.values")

local assert_raises, override = support.assert_raises, support.override
local program, run, start = support.program, support.run, support.start

local function handle(name)
  return setmetatable({}, {
    __share = function()
      return assert(name, "it is closed"), "keeps " .. name
    end,
  })
end

local function change_by(fn, ...)
  local started = table.pack(isolation.instantiate(program(fn, ...)))
  started[2](table.unpack(started, 3, started.n))
  return isolation.changed(started[1])
end

function test_each_rank_gets_the_values_of_the_moment_of_capture()
  local count, list = 10, { "a" }
  local loaded = program(function(extra)
    count, list[#list + 1], extra.n = count + 1, "b", extra.n + 1
    return count, table.concat(list), extra.n
  end, { n = 1 })
  count, list[1] = 20, "z"
  lu.assertEquals({ start(loaded) }, { 11, "ab", 2 })
  lu.assertEquals({ start(loaded) }, { 11, "ab", 2 })
  lu.assertEquals({ count, list }, { 20, { "z" } })
end

function test_arguments_keep_their_number_and_holes()
  local long = ("x"):rep(5000)
  lu.assertEquals(run(table.pack, nil, 1.0, long, nil), { nil, 1.0, long, n = 4 })
  lu.assertEquals(run(rawlen, { 1, nil, 3 }), 3)
  lu.assertEquals(run(select, "#", table.unpack({}, 1, 1000)), 1000)
end

function test_shared_upvalues_recursion_and_cycles_survive()
  local count = 0
  local function count_down(n)
    count = count + 1
    return n > 0 and count_down(n - 1)
  end
  local ring = {}
  ring.next, ring[ring] = { next = ring }, count_down
  local loaded = program(function(same)
    ring[ring](4)
    return count, ring.next.next == ring, same == ring
  end, ring)
  lu.assertEquals({ start(loaded) }, { 5, true, true })
  lu.assertEquals({ start(loaded) }, { 5, true, true })
end

function test_closures_of_one_prototype_stay_apart()
  local function counter(count)
    return function()
      count = count + 1
      return count
    end
  end
  local first, second = counter(0), counter(100)
  local counts = run(function()
    return { first(), second(), first() }
  end)
  lu.assertEquals(counts, { 1, 101, 2 })
end

function test_functions_of_every_shape_are_copied()
  local names = {}
  for index = 1, 190 do
    names[index] = "v" .. index
  end
  local source = ("local %s = %s return function(...) return %s + #%q + 0.5 + (1 << 40), ... end")
  local ones = ("1"):rep(#names, ",")
  local fn = load(source:format(table.concat(names, ","), ones, table.concat(names, "+"), ones))()
  lu.assertEquals({ run(fn, "a", "b") }, { fn("a", "b") })
  lu.assertEquals(run(load(string.dump(load("return type(1)"), true))), "number")
  lu.assertEquals(run(load("return x", "=own", "t", { x = 7 })), 7)
end

function test_a_long_chain_is_copied()
  local chain
  for _ = 1, 50000 do
    chain = { next = chain }
  end
  local length = run(function(link)
    local count = 0
    while link do
      link, count = link.next, count + 1
    end
    return count
  end, chain)
  lu.assertEquals(length, 50000)
end

function test_metatables_and_lines_are_kept()
  local Point = { __metatable = "hidden" }
  Point.__index = Point
  local line = debug.getinfo(1, "l").currentline + 2
  function Point:fail()
    error("at " .. self.x)
  end
  local problem = select(2, pcall(require("ranklab.core").values.decode, ""))
  lu.assertErrorMsgContains(("isolation_test.lua:%d: at 3"):format(line), run, function(point)
    point:fail()
  end, setmetatable({ x = 3 }, Point))
  lu.assertIs(run(getmetatable, problem), getmetatable(problem))
end

function test_libraries_are_shared()
  local shared = { string, lu, lu.assertEquals, io.stdout, math.floor, isolation, require("lfs") }
  for index, value in ipairs(run(table.move, shared, 1, #shared, 1, {})) do
    lu.assertTrue(rawequal(value, shared[index]), index)
  end
end

function test_a_function_that_the_script_put_in_a_library_is_copied()
  local calls = 0
  local function counted()
    calls = calls + 1
    return calls
  end
  local _ <close> = override(_G, { print = counted })
  local loaded = program(function()
    return print()
  end)
  lu.assertEquals({ start(loaded), start(loaded), calls }, { 1, 1, 0 })
end

function test_what_cannot_be_copied_is_named_with_its_path()
  local state = { jobs = { coroutine.create(print) } }
  local function helper()
    return state
  end
  local world = setmetatable({}, { __uncopyable = "a world" })
  local function refused(text, ...)
    assert_raises("not_copyable", text, isolation.capture, ...)
  end
  refused("of captured variable state.jobs[1]: it is a coroutine", helper)
  refused("of captured variable helper, which captures state.jobs[1]:", function()
    helper()
  end)
  refused("of argument 2.w: it is a world", print, 1, { w = world })
  refused("of argument 1<key>: it is a world", print, { [world] = 1 })
  refused("of argument 1<metatable>.f: it is a C function", print, setmetatable({}, {
    f = ("x"):gmatch("x"),
  }))
  refused("of the rank's function: it is a C function", coroutine.wrap(print))
  local file <close> = io.tmpfile()
  refused("of argument 1: it is a file", print, file)
end

function test_globals_are_copies_from_the_moment_of_capture()
  local setting = { level = 1 }
  local _ <close> = override(_G, { SETTING = setting, OTHER = { setting } })
  local loaded = program(function()
    SETTING.level, fresh = SETTING.level + 1, (fresh or 0) + 1
    return OTHER[1].level, setting == SETTING, fresh
  end)
  setting.level = 50
  lu.assertEquals({ start(loaded) }, { 2, true, 1 })
  lu.assertEquals({ start(loaded) }, { 2, true, 1 })
  lu.assertNil(fresh)
end

function test_a_global_function_shares_upvalues_with_the_ranks_function()
  local count = 0
  local _ <close> = override(_G, {
    helper = function()
      return count
    end,
  })
  local seen = run(function()
    count = 5
    return helper()
  end)
  lu.assertEquals(seen, 5)
end

function test_a_removed_global_stays_removed()
  local _ <close> = override(_G, { SETTING = 1, OTHER = 2 })
  local left = run(load("local _ = SETTING, type; SETTING, OTHER, type = nil "
    .. "return { SETTING, OTHER, type }"))
  lu.assertEquals(left, {})
  local _ <close> = override(_G, { utf8 = false })
  rawset(_G, "utf8", nil)
  local loaded = program(load("return utf8"))
  rawset(_G, "utf8", package.loaded.utf8)
  lu.assertNil(start(loaded))
end

function test_hundreds_of_globals_are_kept_apart()
  local many = {}
  for index = 1, 300 do
    many["many" .. index] = { index }
  end
  local _ <close> = override(_G, many)
  local sum = run(function()
    local total = 0
    for index = 1, 300 do
      total = total + _ENV["many" .. index][1]
    end
    return total
  end)
  lu.assertEquals(sum, 300 * 301 // 2)
end

function test_a_global_that_cannot_be_copied_fails_each_time_it_is_read()
  local _ <close> = override(_G, { BROKEN = { log = coroutine.create(print) }, SETTING = 1 })
  local read, setting = run(function()
    return function()
      return BROKEN
    end, SETTING
  end)
  lu.assertEquals(setting, 1)
  assert_raises("not_copyable", "global BROKEN.log: it is a coroutine", read)
  assert_raises("not_copyable", "global BROKEN.log: it is a coroutine", read)
end

function test_every_way_to_the_globals_leads_to_the_ranks_own()
  local _ <close> = override(_G, { SETTING = "script", BROKEN = coroutine.create(print) })
  local captured_load, captured_globals = load, _G
  local seen = run(function()
    fresh = "rank"
    local listed = {}
    for name, value in pairs(_ENV) do
      listed[name] = value
    end
    return {
      { listed.fresh, listed.SETTING, listed.print == print },
      { _G.fresh, captured_globals == _G, _G._G == _ENV, require("_G") == _G },
      { load("return fresh")(), captured_load == load, load("return fresh", "", "t", {})() },
    }
  end)
  lu.assertEquals(seen[1], { "rank", "script", true })
  lu.assertEquals(seen[2], { "rank", true, true, true })
  lu.assertEquals(seen[3], { "rank", true })
  lu.assertEquals(run(load("return rawget(_G, 'SETTING')")), "script")
  lu.assertEquals(run(load("setmetatable(_G, {}) return type(SETTING)")), "string")
end

function test_strict_globals_stay_strict()
  setmetatable(_G, {
    __index = function(_, name)
      error("undeclared " .. name)
    end,
  })
  local loaded = program(load("return misspelt"))
  setmetatable(_G, nil)
  lu.assertErrorMsgContains("undeclared misspelt", start, loaded)
end

-- Like the usual strict modules, it lets C code through, and so depends on who calls it.
local function make_strict()
  local metatable = getmetatable(_G) or {}
  local earlier = metatable.__newindex
  local function refuse(name)
    if debug.getinfo(3, "S").what ~= "C" then
      error("undeclared " .. name, 3)
    end
  end
  function metatable.__index(_, name)
    refuse(name)
  end
  function metatable.__newindex(globals, name, value)
    if earlier then
      earlier(globals, name, value)
    else
      refuse(name)
    end
  end
  setmetatable(_G, metatable)
end

function test_globals_are_strict_whether_the_script_or_the_rank_made_them_so()
  for _, extra in ipairs({ {}, { BROKEN = coroutine.create(print) } }) do
    local _ <close> = override(_G, extra)
    for _, source in ipairs({ "return misspelt", "misspelt = 1" }) do
      local fn = load(source, "=code")
      make_strict()
      local loaded = program(fn)
      setmetatable(_G, nil)
      lu.assertErrorMsgEquals("code:1: undeclared misspelt", start, loaded)
      lu.assertErrorMsgEquals("code:1: undeclared misspelt", run, function()
        make_strict()
        fn()
      end)
    end
  end
end

function test_the_globals_have_the_scripts_metatable_or_none()
  local source = [[
    local isolation = require("ranklab.isolation")
    local function show() print((getmetatable(_G) or { mark = "none" }).mark, missing) end
    local function run()
      select(2, isolation.instantiate(isolation.load(isolation.capture(show))))()
    end
    run()
    setmetatable(_G, { mark = "marked", __index = { missing = "found" } })
    run()
  ]]
  local result = require("support.shell").run({ "lua", "-e", source })
  lu.assertEquals(result.output, "none\tnil\nmarked\tfound\n")
end

function test_each_snapshot_has_a_global_function_as_it_is_then()
  local count, list = 1, { "a" }
  local function read()
    return count .. list[1]
  end
  local _ <close> = override(_G, { GLOBAL_7 = read })
  local fn = load("return _ENV['GLOBAL_' .. 7]()")
  local programs = { program(fn) }
  count = 2
  programs[2] = program(fn)
  list[1] = "b"
  programs[3] = program(fn)
  debug.upvaluejoin(read, 1, load("local other = 3 return function() return other end")(), 1)
  programs[4] = program(fn)
  rawset(_G, "GLOBAL_7", load("return 'new'"))
  programs[5] = program(fn)
  for at, expected in ipairs({ "1a", "2a", "2b", "3b", "new" }) do
    lu.assertEquals(start(programs[at]), expected)
  end
end

function test_a_snapshot_keeps_no_global_function_alive()
  local weak = setmetatable({}, { __mode = "v" })
  do
    local _ <close> = override(_G, { GLOBAL_7 = load("return 1") })
    weak[1] = rawget(_G, "GLOBAL_7")
    program(print)
  end
  collectgarbage()
  lu.assertNil(weak[1])
end

function test_a_global_set_to_nil_is_found_wherever_it_is_among_many()
  local many = {}
  for at = 100, 299 do
    many["MANY_" .. at] = at
  end
  local _ <close> = override(_G, many)
  local clear = load("_ENV[...] = nil")
  for name in pairs(many) do
    local instance, fn = isolation.instantiate(program(clear))
    fn(name)
    lu.assertEquals(isolation.changed(instance), name)
  end
end

function test_handles_are_revived_and_kept_alive()
  local _ <close> = override(_G, { HANDLE = handle("global"), BROKEN = handle(nil) })
  local link = handle("link")
  local function fn(same)
    return link.revived, link == same, HANDLE.revived
  end
  lu.assertEquals(select(2, isolation.capture(fn, link)), {
    "keeps link",
    on_demand = { "keeps global" },
  })
  lu.assertEquals({ run(fn, link) }, { "link", true, "global" })
  lu.assertErrorMsgContains("it is closed", isolation.capture, print, handle(nil))
  assert_raises("not_copyable", "it is closed", run, load("return BROKEN"))
end

function test_a_global_handle_is_not_revived_unless_it_is_read()
  local _ <close> = override(_G, { HANDLE = handle("global") })
  local bytes = isolation.capture(load("for _ in pairs(_G) do end return 1"))
  lu.assertEquals(start(isolation.load(bytes, error)), 1)
end

function test_changes_are_named()
  local _ <close> = override(_G, { SETTING = { inner = {} }, OTHER = 1 })
  local source = "local count, results, nan = 0, { list = { 1 } }, 0 / 0 "
    .. "return function(argument) local _ = count, results, nan; %s end"
  for code, name in pairs({
    ["count = 1"] = "count",
    ["results = {}"] = "results",
    ["results.list[2] = 1"] = "results",
    ["results.list[1] = nil"] = "results",
    ["setmetatable(results, {})"] = "results",
    ["argument.x = 1"] = "argument 1",
    ["SETTING.inner.x = 1"] = "SETTING",
    ["SETTING = nil"] = "SETTING",
    ["OTHER = OTHER + 1"] = "OTHER",
    ["fresh = 1"] = "fresh",
    ["print = 1"] = "print",
    ["count = 0; local _ = SETTING, OTHER, print, require, _G, package, missing"] = false,
  }) do
    lu.assertEquals(change_by(load(source:format(code))(), {}), name or nil, code)
  end
end

function test_bytes_that_are_no_snapshot_are_refused()
  for _, bytes in ipairs({ "nonsense", isolation.capture(print):sub(1, -2) }) do
    assert_raises("invalid_argument", "not a snapshot", isolation.load, bytes)
  end
end

function test_an_instance_takes_a_few_hundred_bytes()
  local size = 1000
  local loaded = program(function(me)
    return lu, me % size
  end)
  local instances = table.pack(table.unpack({}, 1, size))
  collectgarbage()
  local before = collectgarbage("count")
  for index = 1, size do
    instances[index] = isolation.instantiate(loaded)
  end
  collectgarbage()
  local each = (collectgarbage("count") - before) * 1024 / #instances
  lu.assertTrue(each < 600, each)
end

function test_memory_stays_flat_over_many_different_functions()
  local padding = ("x"):rep(20000)
  local function memory_after(first, last)
    for index = first, last do
      lu.assertEquals(run(load(("return %d, %q"):format(index, padding), "=padded")), index)
    end
    collectgarbage()
    return collectgarbage("count")
  end
  local early = memory_after(1, 250)
  lu.assertTrue(memory_after(251, 1000) - early < 5000)
end
