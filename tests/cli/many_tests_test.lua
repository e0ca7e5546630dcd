-- In a file of many tests, those that code can name are still globals.
local command = require("support.command")
local lu = require("luaunit")

local MANY = 'for n = 1, 120 do _G["test_" .. n] = function() return n end end\n'

for way, source in pairs({
  by_name = "local function get() return test_7() end",
  in_a_method = "local t = { f = function() return test_7() end }; local get = function() "
    .. "return t.f() end",
  through_G = 'local function get() return _G["te" .. "st_" .. 7]() end',
  through_ENV = 'local function get() return _ENV["te" .. "st_" .. 7]() end',
  through_an_alias = 'local all = _G; local function get() return all["test_" .. 7]() end',
  through_load = 'local function get() return load("return test_" .. 7 .. "()")() end',
}) do
  _G["test_a_test_is_reached_" .. way] = function()
    local run = command.run(0, command.project(MANY .. source .. [[

function test_caller()
  local world = ranklab.world(1)
  world:spawn(0, get)
  lu.assertEquals({ get(), world:run()[0] }, { 7, 7 })
end]]), "a.lua --filter caller")
    lu.assertEquals(command.verdicts(run), { "test_caller threads passed" })
  end
end
