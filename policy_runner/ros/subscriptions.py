"""The subscriptions behind the node's sources."""

import logging
from typing import Any

from rclpy.exceptions import InvalidTopicNameException

from policy_runner.core.errors import InputError
from policy_runner.interfaces.sources import Source
from policy_runner.ros import topics
from policy_runner.ros.executors import PlainExecutor

log = logging.getLogger(__name__)


class Subscriptions:
    """Subscribes each source to its topic, with the type that the topic's publishers use."""

    def __init__(self, ros: Any, executor: PlainExecutor) -> None:
        self._ros = ros
        self._executor = executor
        self._warned: dict[Source, bool] = {}  # of a type that goes unheard

    def add(self, source: Source) -> None:
        self._warned.setdefault(source, False)
        try:
            self._executor.subscribe(source, topics.message_type(source.type))
        except InvalidTopicNameException:
            raise InputError(
                f"inputs: '{source.topic}' is no valid topic name. Rename it in the bundle."
            ) from None

    def follow_types(self) -> None:
        """A subscription of the wrong type hears nothing, so each follows its publishers' type."""
        for source, warned in self._warned.items():
            if len(source.types) > 1:
                offered = {each.topic_type for each in topics.publishers(self._ros, source.topic)}
                if source.type not in offered and (usable := offered.intersection(source.types)):
                    source.type = min(usable)
                    self.add(source)
                    log.info("%s: listening for %s", source.topic, source.type)
                if (unheard := offered - {source.type}) and not warned:
                    self._warned[source] = True
                    log.warning(
                        "%s: its %s goes unheard: publish only %s", source.topic, min(unheard), source.type
                    )
