-- luacheck: globals Legacy
local isolation = require("ranklab.isolation")
local lu = require("luaunit")
local shell = require("support.shell")
local support = require("support.values")

local program, run, start = support.program, support.run, support.start

local COUNTER = [[
local count, counter = 0, {}
function counter.bump()
  count = count + 1
  return count
end
return counter
]]

TestModules = {}

function TestModules:setUp()
  self.folder, self.path, self.names = shell.temporary_folder(), package.path, {}
  package.path = self.folder .. "/?.lua;" .. package.path
end

function TestModules:tearDown()
  package.path, Legacy = self.path, nil
  for _, name in ipairs(self.names) do
    package.loaded[name], package.preload[name] = nil, nil
  end
end

function TestModules:write(name, source)
  self.names[#self.names + 1] = name
  return shell.write(("%s/%s.lua"):format(self.folder, name), source)
end

function TestModules:test_each_rank_loads_its_own_instance()
  self:write("counter", COUNTER)
  local counter = require("counter")
  counter.bump()
  local loaded = program(function()
    local same = counter == require("counter") and counter == package.loaded.counter
    return counter.bump(), require("counter").bump(), same
  end)
  lu.assertEquals({ start(loaded) }, { 1, 2, true })
  lu.assertEquals({ start(loaded) }, { 1, 2, true })
  lu.assertEquals(counter.bump(), 2)
end

function TestModules:test_a_module_has_the_ranks_globals_and_modules()
  self:write("counter", COUNTER)
  local file = self:write("outer", "Legacy = { require('counter').bump(), ... }")
  local function fn()
    return require("outer"), Legacy, require("counter").bump()
  end
  lu.assertEquals({ run(fn) }, { true, { 1, "outer", file }, 2 })
  lu.assertNil(Legacy)
  lu.assertNil(package.loaded.counter)
  local instance, copy = isolation.instantiate(program(fn))
  copy()
  lu.assertNil(isolation.changed(instance))
end

function TestModules:test_a_module_may_keep_itself_in_a_global()
  self:write("legacy", "Legacy = Legacy or { loads = 0 } Legacy.loads = _G.Legacy.loads + 1 "
    .. "return Legacy")
  require("legacy")
  lu.assertEquals(run(load("return Legacy.loads")), 1)
  lu.assertEquals(run(load("return require('legacy').loads")), 1)
  lu.assertEquals(run(load("return _G.Legacy.loads")), 1)
end

function TestModules:test_an_edited_file_is_seen_by_the_next_spawn()
  for _, number in ipairs({ 1, 2, 1 }) do
    self:write("edited", "\239\187\191#!/usr/bin/lua\r\nreturn " .. number)
    lu.assertEquals((run(require, "edited")), number)
  end
end

function TestModules:test_the_paths_travel_with_the_snapshot()
  self:write("counter", COUNTER)
  local path = package.path
  local loaded = program(load("return require('counter').bump(), package.path"))
  package.path = self.path
  lu.assertEquals({ start(loaded) }, { 1, path })
end

function TestModules:test_a_rank_may_change_its_own_package()
  self:write("counter", COUNTER)
  package.path = self.path
  local results = run(function(folder)
    package.path = folder .. "/?.lua"
    local first = require("counter").bump()
    package.loaded.counter = nil
    return { first, require("counter").bump(), package.loaded.string == string }
  end, self.folder)
  lu.assertEquals(results, { 1, 1, true })
  lu.assertEquals(package.path, self.path)
end

function TestModules:test_preloaded_modules_are_the_ranks_own_too()
  self.names = { "mock" }
  package.preload.mock = load(COUNTER)
  local loaded = program(load("return require('mock').bump()"))
  lu.assertEquals({ start(loaded), start(loaded) }, { 1, 1 })
end

function TestModules:test_files_run_with_the_ranks_globals()
  local file = self:write("script", "Legacy = (Legacy or 0) + 1 return Legacy")
  lu.assertEquals(run(load("dofile(...) return loadfile(...)()"), file), 2)
  lu.assertNil(Legacy)
end

function TestModules:test_failures_name_their_cause_every_time()
  self:write("broken", "return return")
  self:write("raising", "error('no such device')")
  self:write("circular", "require('circular')")
  local own_require = run(load("return require"))
  for _ = 1, 2 do
    lu.assertErrorMsgContains("module 'absent' not found", own_require, "absent")
    lu.assertErrorMsgContains("broken.lua:1:", own_require, "broken")
    lu.assertErrorMsgContains("raising.lua:1: no such device", own_require, "raising")
    lu.assertErrorMsgContains("requires itself", own_require, "circular")
    lu.assertErrorMsgContains("string expected, got nil", own_require)
  end
end

local SHAPES = [[
local Circle, made = {}, 0
Circle.__index = Circle
local shapes = { null = {}, Color = { RED = {}, GREEN = {} }, options = { size = 1, old = true } }
shapes.current = shapes.Color.RED
shapes.names = { [shapes.Color.RED] = "red", [shapes.Color.GREEN] = "green" }
function shapes.circle()
  made = made + 1
  return setmetatable({ id = made }, Circle)
end
function shapes.is_circle(value) return getmetatable(value) == Circle end
function shapes.reader() return function() return made end end
return shapes
]]

function TestModules:test_a_value_from_a_module_is_that_modules_in_the_rank()
  self:write("shapes", SHAPES)
  local shapes = require("shapes")
  local loaded = program(function(null, color, circle)
    local own = require("shapes")
    return null == own.null, own.names[color], own.is_circle(circle), circle.id
  end, shapes.null, shapes.Color.GREEN, shapes.circle())
  lu.assertEquals({ start(loaded) }, { true, "green", true, 1 })
  lu.assertEquals({ start(loaded) }, { true, "green", true, 1 })
end

function TestModules:test_a_value_keeps_its_identity_when_either_side_moves_it()
  self:write("shapes", SHAPES)
  local shapes = require("shapes")
  local green = shapes.Color.GREEN
  shapes.current, shapes.Color.GREEN, shapes.Color.RED = green, nil, green
  Legacy = green
  lu.assertEquals(run(function()
    local own = require("shapes")
    own.Color.GREEN = own.Color.RED
    return own.names[Legacy]
  end), "green")
end

function TestModules:test_a_value_from_a_module_holds_what_it_held_at_the_spawn()
  self:write("shapes", SHAPES)
  local options = require("shapes").options
  options.size, options.old = 5, nil
  Legacy = options
  for _, name in ipairs({ "...", "Legacy" }) do
    local source = "local own = require('shapes') return %s, own.options"
    local passed, own = run(load(source:format("(" .. name .. ")")), name == "..." and options)
    lu.assertIs(passed, own)
    lu.assertEquals(own, { size = 5 })
  end
end

function TestModules:test_reading_a_global_does_not_undo_what_the_rank_did_to_a_module()
  self:write("counter", COUNTER)
  Legacy = require("counter").bump
  lu.assertEquals(run(load("require('counter').bump() return Legacy()")), 2)
end

function TestModules:test_functions_from_a_module_share_its_private_variables()
  self:write("shapes", SHAPES)
  local shapes = require("shapes")
  local read, circle = shapes.reader(), shapes.circle
  circle()
  local instance, copy = isolation.instantiate(program(function()
    return read(), circle().id, require("shapes").circle().id, read(), shapes.reader()()
  end))
  lu.assertEquals({ copy() }, { 1, 2, 3, 3, 3 })
  lu.assertNil(isolation.changed(instance))
  lu.assertEquals(read(), 1)
end

function TestModules:test_a_class_may_inherit_from_another_modules()
  self:write("base", "return { Base = {} }")
  self:write("derived", "return { Derived = setmetatable({}, require('base').Base) }")
  lu.assertTrue(run(function(object)
    local class = getmetatable(object)
    return class == require("derived").Derived and getmetatable(class) == require("base").Base
  end, setmetatable({}, require("derived").Derived)))
end

function TestModules:test_a_modules_userdata_is_the_ranks_own_instances()
  self:write("logging", "return { file = io.tmpfile() }")
  local file <close> = require("logging").file
  local passed <close>, own = run(load("return ..., require('logging').file"), file)
  lu.assertIs(passed, own)
  lu.assertNotIs(passed, file)
end

function TestModules:test_a_value_is_copied_if_the_ranks_module_has_none_like_it()
  self:write("counter", COUNTER)
  local bump = require("counter").bump
  for _, source in ipairs({ "error('only once')", "return {}", "return { bump = print }",
    "local other = 7 return { bump = function() return other end }" }) do
    self:write("counter", source)
    lu.assertEquals(run(bump), 1)
  end
end

function TestModules:test_a_rank_may_add_a_searcher()
  lu.assertEquals({ run(function()
    table.insert(package.searchers, function(name)
      return string.rep, #name
    end)
    return require("xyz")
  end) }, { "xyzxyzxyz", 3 })
end

function TestModules:test_a_module_that_is_not_found_is_reported_as_lua_does()
  for _, path in ipairs({ "?.lua;?/init.lua", {} }) do
    local function fn()
      local saved = package.path
      package.path = path
      local _, why = pcall(require, "absent")
      package.path = saved
      return why
    end
    lu.assertEquals(run(fn), fn())
  end
end

function TestModules:test_a_snapshot_runs_in_another_process()
  self:write("counter", COUNTER)
  local counter, lfs = require("counter"), require("lfs")
  local stock_pairs, equals = pairs, lu.assertEquals
  local bytes = isolation.capture(function(set)
    equals(type(lfs.currentdir()), "string")
    for key in stock_pairs(set) do
      io.write(key)
    end
    io.write(counter.bump())
  end, { a = 1, b = 1, c = 1, d = 1, e = 1, f = 1, g = 1, h = 1 })
  local result = shell.run({ "lua", "-e", [[
    require("ranklab.core").values.make_deterministic()
    local isolation = require("ranklab.isolation")
    local _, fn, set = isolation.instantiate(isolation.load(io.read("a")))
    fn(set)
  ]] }, { input = bytes })
  lu.assertEquals(result.output, "abcdefgh1")
end
