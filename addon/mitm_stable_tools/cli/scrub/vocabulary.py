"""What a scrubbed recording may say besides its wire's own words, and filler."""

COMMON_WORDS = frozenset(
    """
    role system user assistant content text type id index name arguments args usage
    error input_tokens output_tokens cache_control ephemeral strict defer_loading
    tool_reference tool_name query max_results <system-reminder> </system-reminder>
    none auto required minimal low medium high xhigh max
    description parameters properties additionalProperties items enum const default
    anyOf oneOf allOf format pattern minimum maximum minLength maxLength minItems
    maxItems object array string number integer boolean null
    success msg insufficient_system_resource network_error prompt_cache_key
    api v1 v4 beta paas coding openai
    """.split()  # noqa: SIM905
)

# Short words of one token each, so that filler costs about as many tokens as the text
# that it replaces.
FILLER = """
    an as at be by do go he if in is it me my no of on or so to up us we act add age air
    all and any arm art ask bad bag bar bed big bit box boy bus but buy can cap car cat
    cup cut day dog dry ear eat egg end eye fan far few fit fix fly for fun gap gas get
    got hat her hit hot how ice job joy law lay leg let lot man map may mix net new nor
    not now odd off oil old one our out own pan pay pen pet pie pin pot put ran raw red
    row run sad sat saw say sea see set she sit six sky son sum sun tea ten the tie tip
    too top toy try two use van war was way wet who why win yes yet you
    """.split()  # noqa: SIM905

# The built-in tools of Claude Code, Codex, Kimi Code, Qwen Code, opencode and pi, the
# providers' hosted tools, and the wrappers of other projects.
AGENT_TOOLS = frozenset(
    """
    Agent AgentSwarm AskUserQuestion Bash BashOutput CreateGoal CronCreate CronDelete
    CronList Edit EnterPlanMode EnterWorktree ExitPlanMode ExitWorktree FetchURL GetGoal
    Glob Grep KillShell LS LSP ListAgents ListMcpResourcesTool Monitor MultiEdit
    NotebookEdit PowerShell Read ReadMcpResourceTool ReadMediaFile ReportFindings
    ScheduleWakeup SendMessage SetGoalBudget Skill Task TaskCreate TaskGet TaskList
    TaskOutput TaskStop TaskUpdate TodoList TodoWrite ToolSearch UpdateGoal WaitFor
    WebFetch WebSearch Workflow Write

    agent apply_patch bash close_agent edit exec_command find functions get_goal glob
    grep grep_search list list_agent_models list_agents list_directory
    list_mcp_resource_templates list_mcp_resources ls notebook_edit question read
    read_file read_mcp_resource request_user_input run_shell_command send_input shell
    shell_command skill spawn_agent task todo_write todowrite update_goal update_plan
    view_image webfetch websearch write write_file write_stdin

    code_execution code_interpreter image_generation local_shell tool_search web_fetch
    web_search

    CallLoadedTool tool_call tool_describe
    """.split()  # noqa: SIM905
)

# What hosts and translators put ahead of a public model's name.
MODEL_PUBLISHERS = frozenset(
    """
    anthropic deepseek deepseek-ai ollama openai openrouter z-ai zai zai-org zhipu
    """.split()  # noqa: SIM905
)
