"""What a scrubbed recording may say: the wire's own words, and filler."""

WIRE_WORDS = frozenset(
    """
    model messages input instructions tools tool_choice parallel_tool_calls stream stream_options include_usage
    max_tokens max_completion_tokens max_output_tokens temperature top_p n stop response_format json_schema json_object
    schema metadata store previous_response_id reasoning reasoning_effort effort enabled disabled thinking
    enable_thinking chat_template_kwargs thinking_blocks signature reasoning_content encrypted_content summary
    none auto required minimal low medium high xhigh max
    role system developer user assistant tool content text image_url url detail cache_control ephemeral
    tool_calls tool_call_id call_id id index type function name arguments args strict defer_loading
    tool_reference tool_name query max_results
    additional_tools namespace functions custom message function_call function_call_output output input_text
    output_text input_image response item delta status completed
    description parameters properties additionalProperties items enum const default anyOf oneOf allOf format pattern
    minimum maximum minLength maxLength minItems maxItems object array string number integer boolean null
    choices finish_reason length content_filter logprobs created system_fingerprint error code
    chat.completion chat.completion.chunk usage prompt_tokens completion_tokens total_tokens input_tokens output_tokens
    prompt_cache_hit_tokens prompt_cache_miss_tokens prompt_tokens_details input_tokens_details cached_tokens
    completion_tokens_details reasoning_tokens
    response.created response.completed response.output_text.delta response.output_item.added response.output_item.done
    api v1 v4 beta paas coding chat completions responses openai
    """.split()  # noqa: SIM905
)

# Short words of one token each, so that filler costs about as many tokens as the text it replaces.
FILLER = """
    an as at be by do go he if in is it me my no of on or so to up us we
    act add age air all and any arm art ask bad bag bar bed big bit box boy bus but buy can cap car cat cup cut day
    dog dry ear eat egg end eye fan far few fit fix fly for fun gap gas get got hat her hit hot how ice job joy law
    lay leg let lot man map may mix net new nor not now odd off oil old one our out own pan pay pen pet pie pin pot
    put ran raw red row run sad sat saw say sea see set she sit six sky son sum sun tea ten the tie tip too top toy
    try two use van war was way wet who why win yes yet you
    """.split()  # noqa: SIM905
