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
{% if columns is not none %}
  columns: [{{ columns | yaml }}]   # the file has {{ "no" if columns else "a" }} header
{% endif %}
{% if templates %}
  templates:   # fields that are built from several columns
{% for field, template in templates.items() %}
    {{ field }}: {{ template | yaml }}
{% endfor %}
{% endif %}
{% if unused %}
  # The text in {{ unused | yaml }} is not used. Add it in `templates` to make it a part of the input.
{% endif %}
{% if fields %}
  fields:   # the task's name, then the file's. It has {{ names | yaml }}
{% for field, name in fields.items() %}
    {{ field }}: {{ name | yaml }}
{% endfor %}
{% endif %}
{% for section, settings in sections.items() %}
{{ section }}: {{ settings }}
{% endfor %}
{% if minutes %}
training: {minutes: {{ "%g" | format(minutes) }}}   # for the whole command. All else is chosen to fit, and gen check says how
{% else %}
# training: {minutes: 10}   # for the whole command. Without it, a CPU takes at most {{ cpu_minutes }}
{% endif %}
