# gen check --config {{ file }}    shows the data as the model will see it
# gen train --config {{ file }}
task: {{ task }}   # assumed, because {{ reason }}
model: {{ model | yaml }}   # {{ why_model }}
language: {{ language }}   # {{ why_language }}
{% if written %}
target_language: {{ written | yaml }}
{% endif %}
output: {{ output | yaml }}
data:
  train: {{ train | yaml }}
{% for split in ("dev", "test") %}
{% if split in others %}
  {{ split }}: {{ others[split] | yaml }}   # found beside it
{% else %}
  # {{ split }}: FILE{{ "   # without it, some training rows are held out" if split == "dev" }}
{% endif %}
{% endfor %}
{% for key, value in reading.items() %}
  {{ key }}: {{ value | yaml }}
{% endfor %}
{% if fields %}
  fields:   # the task's name, then the file's. It has {{ names | yaml }}
{% for field, name in fields.items() %}
    {{ field }}: {{ name | yaml }}
{% endfor %}
{% endif %}
{% for section, settings in sections.items() %}
{{ section }}: {{ settings }}
{% endfor %}
# lengths: {source: {{ defaults.lengths.source }}, target: {{ defaults.lengths.target }}}   # tokens. Shorter is faster, and gen check says what is cut
{% if "training" not in sections %}
# training: {epochs: {{ defaults.training.epochs }}, batch_size: {{ defaults.training.batch_size }}}
{% endif %}
