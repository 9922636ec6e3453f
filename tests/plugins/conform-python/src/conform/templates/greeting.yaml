text: Grüße, {{ name }}
