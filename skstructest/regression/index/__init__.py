"""Index models: y follows a loss around a link of penalised linear forms. One solver fits all."""
