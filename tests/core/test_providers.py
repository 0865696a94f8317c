"""What we read from a host's or a model's name."""

import pytest

from mitm_stable_tools.core.providers import Route, model_at, provider_at


def model_named(name, host="localhost"):
    return model_at(name, Route(host, "/v1/chat/completions", "account"), "chat")


@pytest.mark.parametrize(
    "name",
    [
        "deepseek-r1-distill-qwen-7b",
        "deepseek/DeepSeek-R1-Distill-Llama-70B",
        "deepseek-r1:8b",
        "deepseek-r1:1.5b-qwen-q4_K_M",
        "DeepSeek-R1-0528-Qwen3-8B",
        "deepseek-coder-6.7b",
        "deepseek-coder-v2:16b",
        "glm-4-9b-chat",
        "glm-4-9b-chat-1m",
        "zai-org/GLM-4.1V-9B-Thinking",
        "/models/glm_4_9b_q8_0.gguf",
        "granite-4.0-350m",
        "gemma-3n-e4b",
        "lfm2-8b-a1b",
        "moe-2x7b",
    ],
)
def test_a_small_model_is_known_by_its_name(name):
    assert model_named(name).is_small


@pytest.mark.parametrize(
    "name",
    [
        "deepseek-v4-pro",
        "deepseek-v4-pro[1m]",
        "deepseek-r1:671b",
        "deepseek-coder-33b",
        "gpt-oss-20b",
        "glm-4.7-flash",
        "glm-4.7-flash-30b-a3b",
        "hunyuan-a13b",
        "mixtral-8x7b",
        "llama-4-scout-17b-16e-instruct",
        "mlx-community/GLM-5.3-4bit",
        "DeepSeek-R1-1.58bit",
        "glm-5.3-1m",
        "glm-5.3-fp8",
        "glm-5.3-bf16",
        "glm-5.3@3f9b",
        "",
    ],
)
def test_other_numbers_in_a_name_do_not_make_a_model_small(name):
    assert not model_named(name).is_small


def test_the_model_that_answers_decides():
    assert not model_named("claude-7b", "api.deepseek.com").is_small


@pytest.mark.parametrize("host", ["eu.openrouter.ai", "us.openrouter.ai"])
def test_openrouter_has_regional_hosts(host):
    assert provider_at(host).name == "openrouter"
