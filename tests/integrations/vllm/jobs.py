"""A program for vLLM's Python: `jobs.py JOBS RESULTS`. It starts one engine after another.

A job has the `options` of `vllm.LLM`, `prompts` of token ids, and how many `new_tokens` each gets.
Its result has either an `error`, or `token_ids` and `logprobs` for each prompt and its answer.
Nothing here imports Opyard, so vLLM must find the plug-in by itself.
"""

import gc
import json
import sys
import traceback
from collections import Counter
from pathlib import Path

import vllm
from vllm.compilation.counter import compilation_counter
from vllm.distributed import destroy_model_parallel


def describe(model):
    """Our modules' slots and formats, the bytes of their layers, and the CUDA graphs so far."""
    found, held = Counter(), 0
    for layer in model.modules():
        if hasattr(layer, "opyard"):
            packed = [module for module in layer.opyard.modules() if hasattr(module, "layout")]
            found.update(f"{module.format} at slot {module.slot}" for module in packed)
            own = [*layer.parameters(recurse=False), *layer.opyard.buffers()]
            held += sum(tensor.untyped_storage().nbytes() for tensor in own)
    return {"modules": found, "bytes": held, "graphs": compilation_counter.num_cudagraph_captured}


def answer(llm, prompts, new_tokens):
    size = llm.model_config.get_vocab_size()
    greedy = dict(temperature=0, ignore_eos=True, detokenize=False)
    greedy |= dict(logprobs=size, prompt_logprobs=size)
    sampling = [vllm.SamplingParams(max_tokens=count, **greedy) for count in new_tokens]
    requests = [{"prompt_token_ids": prompt} for prompt in prompts]
    token_ids, logprobs = [], []
    for result in llm.generate(requests, sampling, use_tqdm=False):
        (output,) = result.outputs
        token_ids.append([*result.prompt_token_ids, *output.token_ids])
        places = [*result.prompt_logprobs[1:], *output.logprobs]
        logprobs.append([[place[token].logprob for token in range(size)] for place in places])
    return {"token_ids": token_ids, "logprobs": logprobs}


def import_model(folder):
    """vLLM would otherwise start another Python to look at the model's class, which is slow."""
    (name,) = json.loads(Path(folder, "config.json").read_text())["architectures"]
    vllm.ModelRegistry.register_model(name, vllm.ModelRegistry.models[name].load_model_cls())


def run(options, prompts, new_tokens):
    try:
        import_model(options["model"])
        llm = vllm.LLM(**options, skip_tokenizer_init=True, max_logprobs=-1)
        return answer(llm, prompts, new_tokens) | llm.apply_model(describe)[0]
    except Exception as error:
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    results = {}
    for name, job in json.loads(Path(sys.argv[1]).read_text()).items():
        results[name] = run(**job)
        destroy_model_parallel()  # the next model may need other groups of ranks
        gc.collect()
    Path(sys.argv[2]).write_text(json.dumps(results))
