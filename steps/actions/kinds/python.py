"""`kind = "python"`: a typed function."""

import inspect
from functools import partial
from typing import Any

from pydantic import PydanticUserError, ValidationError
from pydantic_core import SchemaError, to_json

from turnstep.schemas.bindings import PythonBinding, Terms
from turnstep.schemas.calls import Call
from turnstep.schemas.frozen import Json
from turnstep.steps.actions.declare import ActionContext, ActionFailed, Outdated, declared_terms, layers, name_of
from turnstep.steps.actions.kinds.python_calls import Caller, failure_for
from turnstep.steps.actions.kinds.python_docstring import describe
from turnstep.steps.actions.kinds.python_schema import InputSchema
from turnstep.steps.actions.kinds.python_signature import Signature
from turnstep.steps.actions.kinds.python_values import as_json
from turnstep.steps.actions.runner import Runner
from turnstep.steps.config.references import import_reference


class PythonRunner(Runner[PythonBinding]):
    binding_type = PythonBinding

    def defaults(self) -> Json:
        function, place = self.binding.function, self.place
        if isinstance(function, str):
            function = import_reference(function, self.context.folder, place / "function")
        if inspect.isclass(function) or not callable(function):
            raise place.error(f"{function!r} is not a function, or an object with __call__")
        self._function, self._caller = function, Caller(function)
        try:
            self._signature = signature = Signature(function)
            schema = signature.adapter.json_schema(schema_generator=InputSchema)
        except (NameError, AttributeError, TypeError, ValueError, PydanticUserError) as error:
            raise place.error(f"cannot make a schema for {name_of(function)}: {str(error).splitlines()[0]}") from None
        except SchemaError as error:  # Its first lines only say where, as for a pattern that pydantic cannot read.
            raise place.error(f"cannot make a schema for {name_of(function)}: {str(error).splitlines()[-1]}") from None
        names, aliases = [parameter.name for parameter in signature.inputs], list(schema["properties"])
        self._aliases = dict(zip(names, aliases if len(aliases) == len(names) else names, strict=True))
        self.input_types = {self._aliases[parameter.name]: parameter.annotation for parameter in signature.inputs}
        properties = {name: schema["properties"].get(alias, {}) for name, alias in self._aliases.items()}
        description = describe(function, schema["properties"] | properties, signature.hidden)
        terms = Terms(description=description, parameters=schema, attempts=3)
        # A partial of an action that needs a yes needs one too.
        for layer in reversed(list(layers(function))):
            terms = (declared_terms(layer) or Terms()).over(terms)
        return {key: value for key, value in terms if key != "timeout" or value}

    def check(self, inputs: Json) -> None:
        self._parse(inputs)

    def settle(self, inputs: Json) -> Json:
        return self._as_inputs(self._parse(inputs), inputs)

    async def run(self, call: Call, attempt: int) -> Any:
        context = ActionContext(call.key, attempt, call.conversation_id, call.context)
        arguments = self._parse(call.parameters)
        if call.settled is not None and call.settled != self._as_inputs(arguments, call.parameters):
            raise Outdated  # A validator has changed its mind.
        contexts = dict.fromkeys(self._signature.contexts, context)
        return await self._caller.call(partial(self._function, **arguments, **contexts), call.action_id)

    def _as_inputs(self, arguments: dict[str, Any], given: Json) -> Json:
        named = {self._aliases.get(name, name): value for name, value in arguments.items()}
        settled = {name: as_json(value, given.get(name)) for name, value in named.items()}
        return given | {name: value for name, value in settled.items() if name in given or value is not None}

    def _parse(self, parameters: Json) -> dict[str, Any]:
        try:
            return self._signature.adapter.validate_json(to_json(parameters))
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
                for fault in error.errors()
            )
            raise ActionFailed("ask_user", f"Invalid inputs: {'; '.join(faults)}") from None
        except BaseException as error:  # A validator is the user's code too.
            failure = failure_for(error)
        raise failure
