"""Announcing the service by mDNS, so that Home Assistant offers to add it."""

import asyncio
import ipaddress
import logging
import socket

import ifaddr
from zeroconf import Error as ZeroconfError
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from streamer.transports.addresses import Address

SERVICE_TYPE = "_wyoming._tcp.local."

log = logging.getLogger(__name__)


async def announce(listening: list[Address]) -> None:
    """Runs until cancelled. wyoming's own helper would announce on every network, whichever one is listened on."""
    port = listening[0].port
    name = f"streamer-{socket.gethostname().partition('.')[0][:40]}-{port}"
    hosts = [host for address in listening for host in _reachable_at(address.host)]
    try:
        async with AsyncZeroconf(interfaces=hosts) as zeroconf:
            service = AsyncServiceInfo(
                SERVICE_TYPE, f"{name}.{SERVICE_TYPE}", port, parsed_addresses=hosts, server=f"{name}.local."
            )
            await zeroconf.async_register_service(service, allow_name_change=True)
            log.info("announced", extra={"addresses": hosts})
            await asyncio.Future()
    except (OSError, RuntimeError, ZeroconfError) as error:
        log.warning("discovery is off", extra={"cause": f"{error!r}. Add the service by its address."})


def _reachable_at(host: str) -> list[str]:
    if not ipaddress.ip_address(host).is_unspecified:
        return [host]
    found = (ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips)
    return [ip for ip in found if isinstance(ip, str) and not ipaddress.ip_address(ip).is_loopback]
