"""The lines of a model card that load an export. Cards are written without torch."""

from rltrials.integrations.llm.settings import DTYPES, LLMSettings

_MERGED = [
    "from transformers import AutoModelForCausalLM, AutoTokenizer",
    "",
    'model = AutoModelForCausalLM.from_pretrained(".")',
]
_PLAIN = 'inputs = tokenizer("Hello", return_tensors="pt").to(model.device)'


def usage(settings: LLMSettings, merged: bool) -> str:
    lines = [
        *(_MERGED if merged else _adapter(settings)),
        'tokenizer = AutoTokenizer.from_pretrained(".")',
        "",
        *(_chat(settings) if settings.chat_template else [_PLAIN]),
        *["# Evaluation let an answer start only with one of the prompt's choices. This does not."]
        * settings.constrain,
        f"tokens = model.generate(**inputs, max_new_tokens={settings.max_new_tokens})",
        "print(tokenizer.decode(tokens[0]))",
    ]
    return "\n".join(lines)


def _chat(settings: LLMSettings) -> list[str]:
    options = "".join(f", {key}={value!r}" for key, value in settings.chat_options.items())
    return [
        'chat = [{"role": "user", "content": "Hello"}]',
        "inputs = tokenizer.apply_chat_template(",
        f'    chat, add_generation_prompt=True, return_tensors="pt"{options}',
        ").to(model.device)",
    ]


def _adapter(settings: LLMSettings) -> list[str]:
    dtype, four_bits = DTYPES[settings.precision], settings.quantization == "nf4"
    source = "config.base_model_name_or_path,"
    if folder := settings.pretrained.local:
        source = f"{folder.resolve().name!r},  # Put the path of the base model here."
    quantization = [
        "    quantization_config=BitsAndBytesConfig(",
        f'        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype="{dtype}"',
        "    ),",
    ]
    return [
        "from peft import PeftConfig, PeftModel",
        "from transformers import AutoModelForCausalLM, AutoTokenizer"
        + ", BitsAndBytesConfig" * four_bits,
        "",
        'config = PeftConfig.from_pretrained(".")',
        "base = AutoModelForCausalLM.from_pretrained(",
        f"    {source}",
        "    revision=config.revision,",
        f'    dtype="{dtype}",',
        *quantization * four_bits,
        ")",
        'model = PeftModel.from_pretrained(base, ".")',
    ]
