# OPENAI_API_KEY=... litellm --config examples/gateway/config.yaml
model_list:
  - model_name: assistant
    litellm_params:
      model: openai/gpt-4o-mini
      api_key: os.environ/OPENAI_API_KEY

guardrails:
  - guardrail_name: safeguard
    litellm_params:
      guardrail: safeguard_adapters.gateway.Safeguard
      mode: [pre_call, post_call]
      default_on: true
      policy: default # a preset, a file, or the policy itself
